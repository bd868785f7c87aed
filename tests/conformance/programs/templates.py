"""The statements that programs are made of, by kind.

`{a|b}` is a choice, `$n` a new number for a variable, and `$seed` any seed. `$call` counts Python
calls. Any other `$name` is one of `OPERANDS`; `$name2` is a second draw of it. A template that ends
in a colon opens a block, which takes in the statements before it.

A tensor is moved with `copy=True`, since on CPU it would otherwise stay the same tensor.
"""

import dataclasses

from .operands import LAYERS, MODULE, OPTIMIZER, OPTIMIZERS, TENSOR


@dataclasses.dataclass(frozen=True)
class Kind:
    weight: float  # How often a program has it. Those that are slow to compile are rare.
    templates: list
    openings: tuple = ()  # One comes first in the program, before the runtime starts.


_TRAIN = "train($optimizer, $trained, $matrix)"
_FOR_A_WRITE = "$tensor.detach().{add_(1)|mul_(2)|zero_()}"
# With no step that autograd records, a failed sync keeps an overwrite or a write through a view.
_UPDATE = "$base.detach().{add_(1)|mul_(2)}"
_TOOL = "{checked()|checked(nans=True)|explain()|compare()|profile()|disabled()}"
_READ = "$tensor.detach().mul(2).cpu()"
_DRAW = "{torch.rand_like|torch.randn_like|F.dropout|torch.Tensor.uniform_}"
_SAVE = "{|, xm_save}"
_FORM = "'{tensor|tuple|named|dict|none|empty}'"
_LOADER_OPTIONS = "{||, batches_per_execution=2|, loader_prefetch_size=1, device_prefetch_size=1}"
_REENTRANT = "use_reentrant={True|False}"
_FAIL = "{failed_step|failed_step|failed_check}"
_AT_A_TURN = (
    "[turn]|[..., turn % 3 : turn % 3 + 2]|.roll(turn - 2)|.roll(turn, -1)"
    "|.cos().add(2).pow(turn / 3)"
)
_SPEC = "{(0, None)|(None, 1)|(0, 1)|((0, 1), None)}"
_END_OF_A_TURN = "{sync()|$tensor.sum().item()}"

KINDS = {
    "views": Kind(6, [
        TENSOR,
        "x$n = $tensor[{1:|:2|::2|0|-1|None|..., 1|..., 1:3|..., ::3}]",
        "x$n = $tensor.{mT|movedim(0, -1)|diagonal()|narrow(-1, 1, 2)|split(2)[1]|unbind(-1)[1]}",
        "x$n = $tensor.{expand(2, *$tensor.shape)|unfold(-1, 2, {1|2})|unflatten(-1, (2, 2))}",
        "x$n = $tensor.{view(-1)|view(2, -1)|view_as($tensor)|squeeze()|detach()|data}",
        "$tensor.{t_()|transpose_(0, -1)|unsqueeze_(0)|squeeze_()}",
    ]),
    "layouts": Kind(5, [
        "x$n = $tensor{|.mT|[..., ::2]|[1:]}.{contiguous()|reshape(-1)|reshape(2, -1)|flatten()}",
        "x$n = $tensor{|.mT}.{clone()|mul(2)|to(device)|float()|double()|type($tensor2.type())}",
        "x$n = $image.{contiguous|to|clone}(memory_format=torch.channels_last)",
        "x$n = $image.{permute(0, 2, 3, 1)|permute(0, 3, 1, 2)|contiguous()|flatten(1)}",
        "x$n = $tensor.mT.{contiguous()|reshape(-1)}; x$n.{add_(1)|zero_()}",
    ]),
    "writes": Kind(6, [
        "$tensor{||.data|.detach()}.{add_(1)|mul_(-2)|relu_()|zero_()|fill_(2)|sub_($like)}",
        "$tensor[{0|1:|::2|..., -1|[1, 0]|$like > 0.5}] {=|+=|*=} {2|3}",
        "$tensor[{0|-1|..., 1}] = $like{[0]|[-1]|[..., 0]}",
        "$tensor{|.data}.copy_({$like|$tensor2|$host})",
        "x$n = $tensor.{squeeze()|squeeze(0)|view_as($tensor)}; sync(); x$n.copy_({x$n|$host})",
        "$tensor.{masked_fill_($like < 0.5, 3)|index_fill_(0, $ids, 1)|lerp_($like, 0.25)}",
        "torch.{neg($tensor|add($tensor, $like2|cumsum($tensor, 0}, out=$like)",
        "torch._foreach_{add_|mul_}([$tensor, $tensor2], 2)",
        "$tensor.data = $like{|.clone()}",
    ]),
    "arithmetic": Kind(4, [
        "x$n = $tensor{ + $like| * $like| - 1| / 3| @ $matrix|.tanh()|.sum(0)|.softmax(-1)}",
        "x$n = $tensor.{roll(1, 0)|roll(0)|flip(0)|cumsum(-1)|tril()|sort().values|clamp(-1, 1)}",
        "x$n = torch.{cat|stack}([$tensor, $like, {$tensor|$like}])",
        "x$n = F.{max_pool1d|avg_pool1d|adaptive_avg_pool1d}($matrix, {1|2|4})",
        "x$n = $bytes {/|*|+} {2|255|256|0.5}",
        "x$n = torch.{median($matrix, 0).values|linalg.matrix_exp($matrix / 8)}",
        "x$n = F.batch_norm($matrix.clone(), $vector, torch.ones(4).to(device), training=True)",
    ]),
    "ids": Kind(2, [
        "x$n = ids($seed, 9).to(device); x$n{|.data|[:]}.{clamp_(max=3)|remainder_(4)|zero_()}",
        "$ids{|.data|[1:]}.{add_(4)|sub_(4)|remainder_(4)|copy_($ids2)}",
        "x$n = {F.embedding($ids, $matrix)|F.cross_entropy($matrix, $ids)|F.one_hot($ids, 4)}",
        "x$n = $matrix{[$ids]|.index_select(1, $ids)|.gather(0, $ids[None])}",
    ]),
    "gradients": Kind(5, [
        "x$n = nn.Parameter($tensor{|.clone()})",
        "$tensor.{requires_grad_()|requires_grad_(False)|detach_()}",
        "{$tracked|($leaf * $like)|$module($matrix)}{|.sin()}.{sum|mean}().backward()",
        "$tracked.cos().sum().backward(retain_graph=True)",
        "x$n, = torch.autograd.grad(($leaf * $leaf).sum(), $leaf{|, create_graph=True})",
        "$leaf.grad{ = None| = $like.detach().clone()|.zero_()|.mul_(2)}",
        "$leaf.register_hook(lambda gradient: gradient * 2)",
        "x$n = $module.{train|eval}()($matrix)",
    ]),
    "optimizers": Kind(5, [
        OPTIMIZER,
        "o$n = " + OPTIMIZERS.replace("PARAMETERS", "[$leaf]") + "; $leaf.sin().sum().backward()",
        _TRAIN,
        _TRAIN + "; sync()",
        "$optimizer.{step()|zero_grad()|zero_grad(set_to_none=False)}",
        "$optimizer.param_groups[0]['lr'] = 0.05",
        "$module($matrix.detach()).sin().sum().backward(); r$n = nn.utils.clip_grad_norm_("
        "$module.parameters(), 0.5{||, foreach=True|, foreach=False|, 'inf'}).item()",
        "o$n = torch.optim.Adam($module.parameters(), 0.1, eps=0.01, fused=True); "
        "train(o$n, $module, $matrix)",
    ]),
    "moves": Kind(4, [
        MODULE,
        "x$n = $host{||.t()|[1:]}.to(device, copy=True{|, non_blocking=True})",
        "h$n = $tensor.to('cpu', copy=True)",
        "$host.detach().{add_(1)|zero_()|copy_($like.detach())}",
        "$module.{to(device)|cpu().to(device)|double().float()|requires_grad_(False)}",
        f"m$n = seeded({LAYERS}, $seed); o$n = torch.optim.SGD(m$n.parameters(), 0.1); "
        "m$n.to(device)",
        f"with torch.device(device): m$n = seeded({LAYERS}, $seed)",
        "m$n = seeded(nn.Linear(4, 4{|, device='meta'}).to_empty(device=device), $seed)",
        "$module.load_state_dict($module2.state_dict(){|, assign=True})",
        "$module.weight = nn.Parameter($matrix.detach())",
        "x$n = $host.detach().clone().type($matrix.type())",
    ]),
    "saves": Kind(5, [
        "x$n = {copy.copy|copy.deepcopy}($tensor)",
        "x$n = {pickle.loads(pickle.dumps($tensor))|torch.load(saved($tensor))}",
        "x$n, x$n2 = copy.deepcopy([$tensor, $tensor2])",
        "x$n, x$n2 = pickle.loads(pickle.dumps([$tensor, $tensor2]))",
        f"x$n, x$n2 = torch.load(saved([$tensor, $tensor2]{_SAVE}), map_location=device)",
        "x$n = torch.load(saved($host), map_location=device)",
        f"h$n = torch.load(saved($tensor{_SAVE}), map_location='cpu')",
        "x$n = torch.load(saved($tensor, lambda *args: torch.save("
        "*args, _use_new_zipfile_serialization=False)))",
        "m$n = {copy.deepcopy($module)|pickle.loads(pickle.dumps($module))}",
        "m$n = torch.load(saved($module), weights_only=False)",
        f"$module.load_state_dict(torch.load(saved($module2.state_dict(){_SAVE})))",
        "$module.load_state_dict(torch.load(saved($module2.state_dict())), assign=True)",
        f"$optimizer.load_state_dict(torch.load(saved($optimizer.state_dict(){_SAVE})))",
        "h$n = through_safetensors(dict(x=$tensor.detach().contiguous()))['x']",
        "$module.load_state_dict(through_safetensors($module2.state_dict()))",
    ]),
    "syncs": Kind(4, [
        "sync({||wait=True})",
        "{wait()|sync_only([$tensor])|in_a_thread(sync)}",
        "r$n = $tensor.{sum().item()|tolist()|detach().cpu().numpy().tolist()}",
        "r$n = in_a_thread(lambda: $tensor.sum().item())",
        "h$n, h$n2 = fetch([$tensor, $tensor2])",
        "{repr($tensor)|barrier_([$tensor.detach()])}",
        "r$n = through_dlpack($matrix.detach() * 2).tolist()",
        "del $plain",
        "for _ in range({2|3}):",
    ]),
    # Each device has random numbers of its own, so only their properties can be compared.
    "seeds": Kind(3, [
        "torch.manual_seed($seed)",
        f"d$n = {_DRAW}; torch.manual_seed($seed); d$n2 = noise(d$n); torch.manual_seed($seed); "
        "r$n = close(d$n2, noise(d$n))",
        f"d$n = {_DRAW}; device_seed($seed); d$n2 = noise(d$n); device_seed($seed); "
        "r$n = close(d$n2, noise(d$n))",
        f"d$n = noise({_DRAW}); h$n = d$n.cpu(); sync(); r$n = close(d$n, h$n); del h$n",
        "d$n = noise(F.dropout); {pass|sync()|d$n.cpu()}; r$n = close(d$n, noise(F.dropout))",
        "d$n = rng_state(); d$n2 = noise(F.dropout); set_rng_state(d$n); "
        "r$n = close(d$n2, noise(F.dropout))",
        "with fork_device_rng(): d$n = noise(F.dropout)\nr$n = close(d$n, noise(F.dropout))",
        "d$n = []\nfor _ in range(2):\n    with torch.random.fork_rng(): torch.manual_seed($seed)\n"
        "    d$n.append(noise(F.dropout)); sync()\nr$n = close(*d$n)",
        "x$n = torch.randn(4, 4, device=device, generator=torch.Generator().manual_seed($seed))",
        "with next_host_draw() as r$n:",
        "with torch.random.fork_rng():",
    ]),
    # `turn` is a number that changes, and no loop has a sync unless its template says so.
    "turns": Kind(5, [
        f"for _ in range({{3|5}}): {_TRAIN}{{||; $tensor.sum().item()}}",
        "for _ in range(5): $tensor.detach().mul_(0.5).add_(1); r$n = $tensor.sum().item()",
        "for _ in range(4): $module.zero_grad(); $module($matrix.detach()).sin().sum().backward(); "
        "[each{.data|.detach()}.sub_(each.grad / 10) for each in $module.parameters()]",
        f"for turn in range(4): x$n = $tensor{{{_AT_A_TURN}}}; {_END_OF_A_TURN}",
        "for turn in range(4): $tensor{|.data|.detach()}"
        "[{turn|..., -turn|turn % 2 : turn % 2 + 3 : 2}]"
        f" {{=|+=}} turn; {_END_OF_A_TURN}",
        f"for turn in range(4): $leaf{{{_AT_A_TURN}}}.sin().sum().backward(); {_END_OF_A_TURN}",
        "for turn in range(4): x$n = $matrix[torch.arange(turn, turn + 2, device=device) % 4]; "
        + _END_OF_A_TURN,
        "x$n = $matrix * 2; x$n[{x$n[:, 0] > 0|:, x$n[0] > 0}] = "
        "{$vector|$vector[:1]|$vector[:, None]|2}",
        "x$n = torch.func.grad(lambda a: (a * 2).index_put_((a[:, 0] > 0,), a[0]).sin().sum())"
        "($matrix.detach())",
        "r$n = [each.sin().sum().item() for each in $matrix.detach().repeat(3, 1){|.split(1)}]",
        "m$n = nn.BatchNorm1d(4, momentum=None).to(device)\n"
        f"for turn in range(4): x$n = m$n($matrix.detach() + turn); {_END_OF_A_TURN}",
        f"x$n = $matrix.detach()\nfor _ in range(7): x$n = torch.cat([x$n, $matrix.detach()]); "
        f"{_END_OF_A_TURN}",
        "r$n = [({$ids|$ids[1:]}[: turn + 1] {== 1|> turn|+ turn}).{all|any|sum}().item() "
        "for turn in range(3)]",
        "d$n = rng_state(); r$n = [noise(F.dropout).sum().item() for _ in range(5)]; "
        "set_rng_state(d$n); r$n = r$n == [noise(F.dropout).sum().item() for _ in range(5)]",
        "for _ in range(4):",
    ]),
    "loaders": Kind(2, [
        f"r$n = list(device_loader(loader({{8|10|14}}, {_FORM}){_LOADER_OPTIONS}))",
        "r$n = until_error(device_loader(loader(14, unreadable={0|5|13})))",
        "d$n = device_loader(loader(8)); r$n = [one + other for one in d$n for other in d$n]",
        "d$n = Progress(loader(14)); r$n = [d$n.position for _ in device_loader(d$n)]",
        "d$n = device_loader(loader(10)); x$n = next(iter(d$n)); r$n = len(d$n), list(d$n)",
        f"for batch in device_loader(loader({{8|10}}){_LOADER_OPTIONS}): "
        "train($optimizer, $trained, batch)",
        "for _ in device_loader(loader(8)):",
    ]),
    "checkpoints": Kind(2, [
        f"x$n = checkpoint($module, $matrix, {_REENTRANT})",
        "checkpoint(torch.mul, $tracked.sin(), $like, use_reentrant=True).sum().backward()",
        "checkpoint(torch.mul, $tracked.sin(), $like, use_reentrant=False).sum().backward()",
        "x$n = checkpoint(lambda a, b: {a.sin() * b|a.mT|a.cos().mul_(b)}, $tracked, {|b=}$like, "
        "use_reentrant=False{|, preserve_rng_state=False})",
        f"d$n = noise(torch.ones_like).requires_grad_(); "
        f"d$n2 = checkpoint(F.dropout, d$n, {_REENTRANT}); d$n2.sum().backward(); "
        "r$n = close(d$n.grad, d$n2)",
    ]),
    "compile": Kind(0.6, [
        "x$n = $function($tensor, $like)",
        "f$n = compiled(lambda a, b: {a + b|a.add_(b) * 2|a.mT|a.sum() * b}); "
        "x$n = f$n($tensor, $like)",
        "x$n, x$n2, r$n = compiled(lambda a: ((b := a * 2), b{|.clone()}, a + 1))($tensor)",
        "x$n = compiled($module)($matrix)",
        "x$n = compiled_by_default(lambda a: a.sin() * 2)($tensor)",
        "x$n = compiled(lambda a: {a.double()|(a * 2).to(a.device, copy=True)})($tensor)",
        f"sync(); failed_step(lambda: {_UPDATE}); x$n = compiled(lambda a: a * 3)($tensor)",
        "with checked(): x$n = compiled(lambda a: a.cos() + 1)($tensor)",
        "r$n = compiled(lambda a: (torch.rand_like(a.float()) < 1).sum())($tensor)",
    ]),
    "steps": Kind(1.5, [
        "x$n = xla_compiled(lambda a, b: {a * b|a.add_(b)|a[1:]})($tensor, $like)",
        "x$n = xla_compiled(torch.tanh, {full_graph=True|max_different_graphs=2})($tensor)",
        f"xla_compiled(lambda: {_TRAIN})()",
    ]),
    "loops": Kind(0.6, [
        "x$n, x$n2 = scan(lambda c, x: ((c * x).tanh(), c + x), $vector, $matrix)",
        "x$n = data($seed, 4).to(device).requires_grad_(); x$n2, = torch.autograd.grad("
        "scan(lambda c, x: (c.sin() * x, c * x), x$n, x$n.outer(x$n))[1].sum(), x$n, "
        "create_graph=True)",
        "with checked(): x$n, x$n2 = scan(lambda c, x: (c + x, c * x), $vector, $matrix)",
        "x$n = repeat({2|3}, lambda c: {c.tanh() + 1|c * $vector.detach()}, $matrix.detach())",
        "x$n = seeded(nn.GRU(4, 4{|, batch_first=True}), $seed).to(device)($matrix{|[None]})[0]",
    ]),
    "custom-calls": Kind(1.5, [
        "x$n = top_k_call($matrix.detach(), {1|2|3})",
        "x$n = sharding_call($matrix.detach() * 2)",
        "x$n = built_product($matrix.detach(), $matrix2.detach())",
        "with eager(): x$n = built_product($matrix.detach(), $matrix2.detach())",
        "unrun_tpu_call($matrix.detach())",
    ]),
    "custom-ops": Kind(1.5, [
        "x$n = {delay|new_delay()}($matrix{|.mT|[1:]}.detach())",
        "x$n = delay($matrix)",
        "double_the_end($tensor.detach(){||[1:]|.mT})",
        "x$n = compiled(lambda a: delay(a.mT) + 1)($matrix.detach())",
        "compiled(lambda a: double_the_end(a{|[1]|.mT}))($matrix.detach())",
        "x$n = compiled(lambda a: (b := a.mT * 2, double_the_end(b[1]))[0])($matrix.detach())",
    ]),
    "kernels": Kind(0.4, [
        "x$n = jax_sine($matrix)",
        "x$n = pallas_difference($matrix.detach(), $matrix2.detach())",
        "x$n = flash($matrix, {True|False})",
        "x$n = data($seed, 4, 4).to(device).requires_grad_(); flash(x$n, True).sum().backward()",
        "x$n = data($seed, 4, 4).to(device).requires_grad_(); x$n2 = compiled(flash_op)(x$n)",
        "x$n = compiled(lambda a: flash(a, False))($matrix.detach())",
        "x$n = grouped_product($matrix, $matrix2)",
        "x$n = transposed_grouped_product($matrix.detach(), $matrix2.detach())",
        "x$n = quantized_product($matrix.detach(), 4); x$n2 = quantized_product(x$n, 8)",
        "x$n = paged($matrix.detach())",
        "x$n = pure(lambda a: {a.tanh()|F.max_pool1d(a, 2)})($matrix)",
        "x$n = pure_module(seeded(nn.Linear(4, 4), $seed).to(device))($matrix)",
        "x$n = pure_torch(lambda a: a.roll(1) * 2)($matrix.detach())",
        "x$n = torch.jit.trace(lambda a: a + F.conv1d(a, a[:, :, None]), $matrix.detach())"
        "($matrix2.detach())",
    ]),
    "collectives": Kind(1, [
        "x$n = all_reduce($matrix.detach() + 1)",
        "all_reduce_([$matrix.detach()])",
        "x$n = on_one_rank($matrix.detach())",
        "r$n = fsdp(seeded(nn.Linear(4, 4), $seed).to(device))($matrix.detach()).tolist()",
    ]),
    "exports": Kind(0.2, [
        "r$n = exported(seeded(tied(), $seed).to(device), $matrix.detach())"
        "($matrix.detach()).tolist()",
        "start_a_composite($matrix.detach()); sync()",
        "r$n = exports_as_composite(torch.sin, $matrix.detach())",
    ]),
    "modes": Kind(5, [
        "with torch.{no_grad|inference_mode}():",
        "with eager():",
        "with torch.inference_mode(): x$n = $tensor{ * 2|[1:]|.clone()}",
        "with torch.autocast(device, torch.bfloat16): "
        "b$n = {$matrix @ $matrix2|F.linear($matrix, $matrix2, $vector)"
        "|F.scaled_dot_product_attention(*[$matrix[None, None] / 4] * 3)}",
        "b$n = statistics_under_autocast($matrix.detach().bfloat16())",
        "with torch._subclasses.FakeTensorMode(): torch.ones(4, 4, device=device)"
        ".{add(1)|div(3)|roll(1, 0)|cumsum(-1)|softmax(-1)}",
    ]),
    "tools": Kind(6, [
        "with checked():",
        "with checked(nans=True):",
        "with explain():",
        "with compare():",
        "with disabled():",
        "with checked(nans=True): r$n = in_a_thread(lambda: $tensor.sum().item()); sync()",
        "with explain(strict_after=100): r$n = in_a_thread(lambda: $tensor.sum().item())",
    ]),
    "profiles": Kind(2, [
        "with profile():",
        f"dry_run(lambda: {_TRAIN})",
        f"dry_run(lambda: [({_TRAIN}, sync()) for _ in range(2)])",
        f"dry_run(lambda: ({_FOR_A_WRITE}, {{sync()|noise(F.dropout)|$module.double()}}))",
    ]),
    # Each begins with a sync, so that the step that fails holds only the work that is skipped.
    "failures": Kind(2, [
        f"sync(); {_FAIL}(lambda: {_TRAIN}, $optimizer)",
        f"sync(); failed_step(lambda: {_UPDATE})",
        "sync(); failed_step(lambda: all_reduce_([$base.detach().mul_(2)]))",
        "sync(); m$n = seeded(tied(), $seed).to(device); "
        "{pass|m$n.load_state_dict(seeded(tied(), 100).state_dict())}; "
        "o$n = torch.optim.SGD(m$n.parameters(), 0.1); "
        "failed_step(lambda: train(o$n, m$n, $matrix), o$n)",
    ]),
    # The work that is interrupted changes no variable, whether it finishes or not.
    "interrupts": Kind(2, [
        "with ctrl_c(): press_at($call); {sync()|$tensor.cpu()}",
        f"with ctrl_c():\n    press_at($call)\n    with {_TOOL}: {_READ}",
        f"with ctrl_c(), {_TOOL}: {_READ}; press_at($call)",
        f"with ctrl_c(), {_TOOL}: press_at($call); sync()",
        f"with ctrl_c(): press_at($call); dry_run(lambda: {_FOR_A_WRITE})",
        f"with ctrl_c(): dry_run(lambda: ({_TRAIN}, press_at($call)))",
    ]),
    "starts": Kind(2, [TENSOR, "$leaf.sin().sum().backward()"], openings=(
        "choose_cpu_device()",
        "torch.manual_seed($seed)",
        "stay_eager()",
        "h$n = data($seed, 4).requires_grad_(); h$n.sum().backward()",
    )),
    "spmd": Kind(1, [
        f"shard($matrix, {_SPEC})",
        f"x$n = without_shards(with_shards($matrix * 2, {_SPEC}) @ $matrix2).tanh()",
        f"x$n = data($seed, 4, 4).to(device).requires_grad_(); "
        f"F.linear(with_shards(x$n.sin(), {_SPEC}), x$n).sum().backward()",
        f"x$n = loaded_shards(data($seed, 4, 4), {_SPEC})",
        f"x$n = data($seed, 4, 4).to(device); shard(x$n, {_SPEC}); "
        "restore_shards($matrix.detach(), x$n)",
        f"x$n = data($seed, 4, 4).to(device); shard(x$n, {_SPEC}); "
        "restore_shards($matrix.detach(), x$n, in_the_background=True)",
        "x$n = loaded_shards(data($seed, 4), ({0|1},))",
        f"x$n = without_shards(with_shards(with_shards($matrix * 2, {_SPEC}) + $matrix2, (1, 0)))",
        "m$n = seeded(tied(), $seed).to(device); shard(m$n[0].weight); shard(m$n[2].weight)",
        "x$n = on_each_shard(torch.sin, $matrix.detach() * 2)",
        "with checked(nans=True): x$n = on_each_shard(torch.sin, $matrix.detach() * 2)",
        "h$n = joined_shards($matrix.detach() * 2)",
    ], openings=("{|torch.manual_seed($seed); }use_spmd()",)),
    "replicas": Kind(1, [
        "x$n = summed($real, {1|0.5})",
        "reduce_($real{||[1:]|.mT}, '{SUM|AVG|MAX}')",
        "{broadcast_|scatter_into_}($real{||[1:]|.mT})",
        "x$n = gathered($real, {0|-1})",
        "gather_into_($matrix)",
        "x$n = exchanged($matrix)",
        "x$n = dealt($matrix)",
    ], openings=("two_replicas()",)),
    "devices": Kind(0.3, [
        "ask_about_the_device()",
        "with xla_autocast(): b$n = $matrix.detach() @ $matrix2.detach()",
        "$module($matrix.detach()).tanh().sum().backward(); "
        "sync_free_step('Adam', $module, eps=0.01, weight_decay=1, decoupled_weight_decay=True)",
        "$module($matrix.detach()).tanh().sum().backward(); "
        "sync_free_step('SGD', $module, weight_decay=0.5, maximize={True|False})",
    ], openings=("pass", "use_spmd_late()")),
}  # fmt: skip
