"""Standard recipes that fail on stock, or lose a training run in silence."""

import itertools
import re

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_same, data, gradient, python, run_script
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_xla_status


def attention(device):
    query, value = data(1, 2, 4, 8).to(device) / 8, data(1, 2, 4, 8).bfloat16().to(device) / 8
    with torch.autocast(device, torch.bfloat16):
        return F.scaled_dot_product_attention(query, query, value, is_causal=True)


def checkpointed(device, reentrant):
    x = data(3, 4).to(device).requires_grad_()
    checkpoint(lambda a, b: a.sin() * b, x * 2, x, use_reentrant=reentrant).sum().backward()
    return x.grad


def packed(device, kind):
    torch.manual_seed(0)
    rnn = getattr(nn, kind)(3, 4, num_layers=2, batch_first=True).to(device)

    def run(x):
        sequences = nn.utils.rnn.pack_padded_sequence(x, [2, 5, 3], True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(rnn(sequences)[0], True)[0]

    return gradient(run, data(3, 5, 3).to(device))


def compiled(device, make, *shape):
    torch.manual_seed(0)
    torch._dynamo.reset()
    layer = make().to(device)
    run = torch.compile(layer, backend="openxla") if device == "xla" else layer
    return gradient(run, data(*shape).to(device) / 4 + 0.01)


RECIPES = [
    (attention,),
    (checkpointed, True),
    (checkpointed, False),
    (packed, "GRU"),
    (compiled, lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), 3, 4),
]


@pytest.mark.parametrize("case", RECIPES, ids=lambda case: case[0].__name__)
def test_a_recipe_gives_cpus_answer_where_stock_does_not(case):
    recipe, *options = case
    expected = recipe("cpu", *options)
    assert_same(recipe("xla", *options), expected)
    with torch_xla_status.disabled(), pytest.raises(Exception):  # noqa: B017
        assert_same(recipe("xla", *options), expected)


@pytest.mark.parametrize("ends", [[3, 8, 12], [0, 12, 12], [1, 2, 12], [0, 0, 12]])
@pytest.mark.parametrize(
    "shapes", [((12, 4), (3, 4, 8)), ((3, 8, 4), (4, 12)), ((4, 12), (12, 8))], ids=str
)
def test_grouped_products(shapes, ends):
    def by_slices(left, right):
        groups = [slice(*bounds) for bounds in itertools.pairwise([0, *ends])]
        if right.dim() == 3:
            return torch.cat([left[rows] @ each for rows, each in zip(groups, right, strict=True)])
        if left.dim() == 3:
            return torch.cat([each @ right[:, c] for c, each in zip(groups, left, strict=True)], 1)
        return torch.stack([left[:, terms] @ right[terms] for terms in groups])

    def grouped(left, right):
        return torch._grouped_mm(left, right, torch.tensor(ends, dtype=torch.int32).to("xla"))

    def derivatives(product, device):
        operands = [data(*shape).to(device).requires_grad_() for shape in shapes]
        result = product(*operands)
        return result, torch.autograd.grad(result, operands, data(*result.shape).to(device))

    assert_same(derivatives(grouped, "xla"), derivatives(by_slices, "cpu"))


def test_compiled_outputs_that_share_a_value_keep_their_places():
    def outputs(x):
        y = x.sin()
        return y, y.clone(), x.clone(), x.clone(), x.cos(), x.exp()

    def run():
        torch._dynamo.reset()
        return torch.compile(outputs, backend="openxla")(data(3).to("xla"))

    ours = run()
    assert_same(ours, outputs(data(3)))
    assert ours[0] is not ours[1]
    with torch_xla_status.disabled(), pytest.raises(AssertionError):
        assert_same(run(), outputs(data(3)))


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
def test_other_packed_layers(kind):
    assert_same(packed("xla", kind), packed("cpu", kind))


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_recomputation_sees_the_same_masks_and_draws_nothing_new(reentrant):
    def run(function):
        torch_xla.manual_seed(5)
        x = data(100).to("xla").requires_grad_()
        y = F.dropout(function(function(x)))
        y.sum().backward()
        return y, x.grad, torch.rand(3, device="xla")

    def block(x):
        return F.dropout(x.sin(), 0.3) * x

    expected = [tensor.cpu() for tensor in run(block)]
    assert_same(run(lambda x: checkpoint(block, x, use_reentrant=reentrant)), expected)


def test_checkpoints_save_memory(tmp_path):
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch import nn
        from torch.utils.checkpoint import checkpoint
        def block():
            return nn.Sequential(*(m for _ in range(4) for m in (nn.Linear(64, 64), nn.Tanh())))
        blocks = nn.ModuleList(block() for _ in range(8)).to("xla")
        for rows, reentrant in enumerate((None, True, False), 4096):
            x = torch.randn(rows, 64).to("xla").requires_grad_()
            for each in blocks:
                x = each(x) if reentrant is None else checkpoint(each, x, use_reentrant=reentrant)
            x.square().sum().backward()
            del x
            torch_xla.sync(wait=True)
            blocks.zero_grad()
        """,
        XLA_FLAGS=f"--xla_dump_to={tmp_path}",
    )
    plans = [path.read_text() for path in sorted(tmp_path.glob("*Sync*buffer-assignment.txt"))]
    plain, *saving = (int(re.search(r"size (\d+), preallocated-temp", plan)[1]) for plan in plans)
    assert [size < plain / 2 for size in saving] == [True, True], (plain, saving)


@pytest.mark.parametrize("devices", [None, [0], [torch.device("xla:0")]])
@pytest.mark.parametrize("enabled", [True, False])
def test_fork_rng(devices, enabled):
    with torch.random.fork_rng(devices, enabled, device_type="xla"):
        inside = torch.rand(8, device="xla").cpu(), torch.rand(8)
    after = torch.rand(8, device="xla").cpu(), torch.rand(8)
    assert list(map(torch.equal, inside, after)) == [enabled, enabled]


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_function_gets_the_programs_own_objects(reentrant):
    def run(device):
        x, inner = (data(3).to(device).requires_grad_() for _ in range(2))
        weight = nn.Parameter(data(3).to(device))
        weight.scale = 2

        def block(x, weight, extra):
            return x.sin() * weight * getattr(weight, "scale", 1) * extra[0]

        checkpoint(block, x, weight, (inner,), use_reentrant=reentrant).sum().backward()
        return x.grad, weight.grad, inner.grad

    assert_same(run("xla"), run("cpu"))


def test_torch_xlas_checkpoint_trains_a_tensor_in_a_tuple():
    from torch_xla.utils.checkpoint import checkpoint

    x, weight = (data(3).to("xla").requires_grad_() for _ in range(2))
    checkpoint(lambda x, extra: x * extra[0], x, (weight,)).sum().backward()
    assert_same(weight.grad, data(3))


@pytest.mark.parametrize("use_reentrant", [False, True])
@pytest.mark.parametrize(
    "make", [lambda: nn.BatchNorm1d(4), lambda: nn.LayerNorm(4), lambda: nn.Bilinear(4, 4, 1)]
)
def test_a_checkpoint_whose_function_ends_in_an_op_of_ours_or_writes(make, use_reentrant):
    def results(device):
        torch.manual_seed(0)
        layer, x, count = make().to(device), data(3, 4).to(device), torch.zeros(1).to(device)

        def function(x, count):
            if use_reentrant:  # The other kind refuses it.
                count += 1
            return layer(x, x) if isinstance(layer, nn.Bilinear) else layer(x)

        x.requires_grad_()
        checkpoint(function, x, count, use_reentrant=use_reentrant).sin().sum().backward()
        return x.grad, count, list(layer.buffers())

    assert_same(results("xla"), results("cpu"))


def test_checkpointed_attention_with_keywords():
    def gradient(device):
        torch.manual_seed(0)
        attention, x = nn.MultiheadAttention(4, 2).to(device), data(3, 2, 4).to(device)
        output, _ = checkpoint(attention, x.requires_grad_(), key=x, value=x, use_reentrant=False)
        return torch.autograd.grad(output.square().sum(), x)

    assert_same(gradient("xla"), gradient("cpu"))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_clipping_takes_foreach_and_compiles_whole(is_compiled):
    weight = nn.Parameter(torch.ones(2).to("xla"))
    weight.grad = torch.tensor([3.0, 4.0]).to("xla")

    def clip():
        return nn.utils.clip_grad_norm_([weight], 1.0, foreach=True)

    norm = (torch.compile(clip, backend="openxla", fullgraph=True) if is_compiled else clip)()
    assert_same([norm, weight.grad], [torch.tensor(5.0), torch.tensor([0.6, 0.8])])


@pytest.mark.parametrize("place", [0, 1])
def test_a_backward_on_xla_after_one_on_cpu(place):
    steps = ["torch.ones(1, requires_grad=True).sum().backward()"]
    steps.insert(place, "import torch_xla_status")
    output = run_script(
        f"""
        import torch
        {"; ".join(steps)}
        x = torch.ones(1).to("xla").requires_grad_()
        (x * 3).sum().backward()
        print(x.grad.item())
        """
    )
    assert output == "3.0\n"


def test_stocks_debugger_sees_the_programs_own_frames():
    program = """if True:
        import torch, torch_xla, torch_xla_status
        def step():
            kept = torch.ones(2).to("xla") * 3
            torch_xla.sync()
            (kept + 1).cpu()
        step()
    """
    log = python("-c", program, PT_XLA_DEBUG_LEVEL="1").stderr
    assert re.findall(r"Compilation Cause\n.*?: +(.*)", log) == [
        "user torch_xla.sync",
        "most likely user code trying to access tensor value before torch_xla.sync",
    ]
    assert re.findall(r"Triggered Execution: \n.*?: +(\w+)", log) == ["sync", "step"]


def test_compile_needs_no_backend():
    def step(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh()).to(device)
        output = (torch.compile(model) if device == "xla" else model)(data(4, 3).to(device))
        output.sum().backward()
        return output, model[0].weight.grad

    assert_same(step("xla"), step("cpu"))
