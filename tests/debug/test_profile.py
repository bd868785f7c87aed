import contextlib
import gc
import html.parser
import inspect
import re

import pytest
import torch
import torch_xla
import torch_xla.core.xla_model as xm
from support import assert_same, data, error_of, here, run_script
from torch import nn
from torch_xla.debug import metrics

from torch_xla_status import checked, profile
from torch_xla_status._debug.profiling.sessions import Session
from torch_xla_status._xla import xlac

MIB = 1 << 20


class Planted(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 256), *middle, nn.Linear(256, 64)).to("xla")


def trainer(model, optimizer=None):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 0.01)
    batch = (data(32, 64) / 200).to("xla")

    def step():
        optimizer.zero_grad()
        (loss := model(batch).square().mean()).backward()
        optimizer.step()
        torch_xla.sync()
        return loss

    return step


def line_of(entry):
    return f"{entry.file}:{entry.line} "


def test_a_large_tensor_comes_first():
    def large(x):
        return x + (torch.outer(x.flatten(), x[0]).sin() @ x.T)[:32, :1]

    place, model = here(-2), network(Planted(torch.tanh), Planted(large))
    with profile() as report, torch.no_grad():
        model(data(32, 64).to("xla")).cpu()
    first = report.memory[0]
    assert place.startswith(line_of(first))
    assert (first.module, first.kind, first.bytes) == ("2", "activations", 8 * MIB)
    assert sum(each.bytes for each in report.memory) == report.peak_bytes


def test_a_fused_expand_costs_nothing():
    x = data(1 << 10).to("xla")
    with profile(run=False) as report:
        y = x.expand(1 << 20, -1)[5] + 1
    assert y.shape == x.shape and 8 << 10 <= report.peak_bytes < 9 << 10


@pytest.mark.parametrize(
    ("op", "slow"),
    [
        ("sort", lambda x: x + x.repeat(64, 4).sort().values[:32, :256]),
        ("polygamma", lambda x: x + torch.outer(x.flatten(), x[0]).polygamma(3).mean()),
    ],
)
def test_an_ops_time_is_laid_at_its_line(op, slow):
    model = network(Planted(slow))
    with profile() as report, torch.no_grad():
        model(data(32, 64).to("xla")).cpu()
    places = {(each.line, each.module) for each in report.time if each.op == op}
    assert places == {(slow.__code__.co_firstlineno, "1")}
    seconds = [each.seconds for each in report.time]
    assert seconds == sorted(seconds, reverse=True)


def test_a_step_is_split_by_kind_and_phase_and_computes_the_same():
    plain, profiled = network(nn.Tanh()), network(nn.Tanh())
    steps = trainer(plain), trainer(profiled)
    for _ in range(3):
        expected = steps[0]()
        with profile() as report:
            actual = steps[1]()
    assert_same(
        [actual, *profiled.parameters()], [t.cpu() for t in (expected, *plain.parameters())]
    )
    weights = sum(each.nbytes for each in plain.parameters())
    for kind, size in [("weights", weights), ("optimizer state", 2 * weights)]:
        assert sum(each.bytes for each in report.memory if each.kind == kind) == size
    assert sum(each.bytes for each in report.memory if each.kind == "gradients") >= weights
    assert {each.phase for each in report.time} == {"forward", "backward", "optimizer"}
    assert {each.module for each in report.time if each.op == "linear"} == {"0", "2"}
    assert re.search(r"weights +linear +test_profile.py:\d+ in \* \(x2\)", str(report))
    metrics.clear_counters()
    with profile():
        steps[1]()
    assert metrics.counter_value("UncachedCompile") is None


def test_the_peak_is_the_compilers_and_a_dry_run_finds_it(tmp_path):
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch import nn
        model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.MaxPool2d(2)).to("xla")
        optimizer, x = torch.optim.Adam(model.parameters()), torch.ones(4, 3, 64, 64).to("xla")
        for run in (True, True, False, True):
            with torch_xla_status.profile(run=run) as report:
                optimizer.zero_grad()
                model(x).square().mean().backward()
                optimizer.step()
                torch_xla.sync()
            print(report.peak_bytes)
        """,
        XLA_FLAGS=f"--xla_dump_to={tmp_path}",
    )
    last = max(tmp_path.glob("*memory-usage-report.txt")).read_text()
    compilers = int(re.match(r"Total bytes used: (\d+)", last)[1])
    assert list(map(int, output.split()[1:])) == pytest.approx([compilers] * 3, rel=0.02)


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_dry_run_leaves_everything_as_it_was(steps_before):
    models = [network(nn.BatchNorm1d(256), nn.Tanh()) for _ in range(2)]
    steps = list(map(trainer, models))
    for step in steps * steps_before:
        step()
    torch_xla.core.xla_model.wait_device_ops()
    pending, executed = data(3).to("xla") * 2, metrics.metric_data("ExecuteTime")
    with profile(run=False) as report:
        for _ in range(2):
            loss = steps[0]()
    assert (metrics.metric_data("ExecuteTime") or [0])[0] == (executed or [0])[0]
    assert (report.graphs, report.time, report.fits) == (2, [], None)
    assert str(error_of(loss.item)) == (
        "read(): expected tensors that have values, got one that has none. "
        "It was made under `profile(run=False)`, which runs nothing."
    )
    del loss
    assert_same(steps[0](), steps[1]().cpu())
    expected = [each.cpu() for each in models[1].state_dict().values()]
    assert_same([pending, *models[0].state_dict().values()], [data(3) * 2, *expected])


def test_a_dry_run_keeps_the_gradient_of_a_frozen_weight():
    layer = nn.Linear(2, 2).to("xla")
    layer.weight.requires_grad_(False).grad = data(2, 2).to("xla")
    with profile(run=False):
        layer.zero_grad()
    assert_same(layer.weight.grad, data(2, 2))


def test_a_dry_run_undoes_writes_through_other_tensors():
    weight = nn.Parameter(data(4).to("xla"))
    with torch.no_grad():
        alias, view = weight.detach(), weight[:2]
        with profile(run=False):
            weight.data.mul_(2)
            torch_xla.sync()
            view.add_(1)
    assert_same([weight, alias, view], [data(4), data(4), data(4)[:2]])


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(4))

    def forward(self, x):
        self.mean = self.mean / 2 + x.detach().mean(0)
        return x * self.mean


@pytest.mark.parametrize(
    ("device", "change"),
    [
        ("xla", lambda model: model),
        ("xla", lambda model: model.bfloat16()),
        ("xla", lambda model: model.to_empty(device="xla")),
        ("xla", lambda model: model.to_empty(device="cpu").to("xla")),
        ("cpu", lambda model: model.to("xla")),
        ("cpu", lambda model: model.to("xla", torch.bfloat16)),
        ("cpu", lambda model: model.to("xla").half()),
    ],
)
def test_a_dry_run_gives_a_module_its_own_tensors_back(device, change):
    def step(model, optimizer):
        weight = model[0].weight
        model((data(2, 4) / 8).to(weight.device, weight.dtype)).square().sum().backward()
        optimizer.step()
        torch_xla.sync()

    def trained(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), Averaging()).to(device)
        step(model, optimizer := torch.optim.SGD(model.parameters(), 0.01))
        return model, optimizer

    (model, optimizer), (expected, its_optimizer) = trained(device), trained(device)
    with profile(run=False) as report:
        step(change(model), optimizer)
    assert report.graphs == 1
    step(model, optimizer), step(expected, its_optimizer)
    for ours, theirs in zip(*(m.state_dict().values() for m in (model, expected)), strict=True):
        assert (ours.device, ours.dtype) == (theirs.device, theirs.dtype)
        assert torch.equal(ours.cpu(), theirs.cpu())


def test_a_dry_run_gives_back_a_module_that_left_the_device():
    layer = nn.Linear(4, 4).to("xla")
    expected = layer.weight.cpu()
    with profile(run=False):
        layer.to_empty(device="cpu")
    assert layer.weight.device.type == "xla"
    assert_same(layer.weight, expected)


def stale_view(x):
    view = (doubled := x * 2)[:2]
    doubled.add_(1)
    return view


def clone_of_a_result(x):
    doubled = x * 2
    torch_xla.sync()
    return doubled.clone()


@pytest.mark.parametrize("make", [stale_view, clone_of_a_result])
def test_what_a_dry_run_has_made_stops_no_later_step(make, capfd):
    x, kept = data(4).to("xla"), []
    for _ in range(3):
        with profile(run=False):
            kept.append(make(x))
        result = x + 1
        torch_xla.sync()
        assert_same(result, data(4) + 1)
    kept.clear()
    assert capfd.readouterr().err == ""


def test_a_result_of_a_tensor_without_values_stops_one_sync():
    with profile(run=False):
        lost = data(4).to("xla") * 2
    result = lost + 1
    assert str(error_of(torch_xla.sync)) == (
        "sync(): expected tensors that have values, got one that has none. "
        "It was made under `profile(run=False)`, which runs nothing."
    )
    torch_xla.sync()
    del result


def test_a_dry_run_keeps_frozen_objects_views_and_what_is_copied_over():
    weight, ids = nn.Parameter(data(4, 2).to("xla")[:3]), torch.tensor([1, 2]).to("xla")
    torch_xla.sync()
    gc.freeze()
    try:
        with profile(run=False), torch.no_grad():
            weight.mul_(2)
            ids.copy_(torch.tensor([40, 41]))
            torch_xla.sync()
    finally:
        gc.unfreeze()
    weight.data.add_(1)
    assert_same(nn.functional.embedding(ids, weight), data(4, 2)[1:3] + 1)


@pytest.mark.filterwarnings("ignore:checked\\(\\) does not see")
@pytest.mark.parametrize("order", [1, -1])
def test_a_dry_run_beside_checked(order):
    x = data(3).to("xla")
    with contextlib.ExitStack() as stack:
        for block in [checked(nans=True), profile(run=False)][::order]:
            stack.enter_context(block)
        x.mul_(x[torch.tensor([1]).to("xla")])
        torch_xla.sync()
        x.add_(1)
    assert_same(x, data(3))


def test_a_backward_may_follow_a_dry_run_that_wrote_to_its_inputs():
    weight = nn.Parameter(data(3).to("xla"))
    loss = (weight * weight).sum()
    with profile(run=False), torch.no_grad():
        weight.add_(1)
    loss.backward()
    assert_same(weight.grad, 2 * data(3))


def test_a_dry_run_runs_no_earlier_closure_and_leaves_none():
    ran = []
    xm.add_step_closure(ran.append, ["before"])
    with profile(run=False):
        torch_xla.sync()
        xm.add_step_closure(ran.append, ["inside"])
    assert ran == []
    torch_xla.sync()
    assert ran == ["before"]


@pytest.mark.parametrize("run", [True, False])
def test_a_profile_leaves_no_token(run):
    output = run_script(
        f"""
        import torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        x = torch.ones(2).to("xla")
        with torch_xla_status.profile(run={run}):
            x += xm.all_reduce("sum", x)
        print(torch_xla._XLAC._get_xla_tensors_text([xm.all_reduce("sum", x)]).count("_sum("))
        """,
        XLA_ALWAYS_ALLREDUCE="1",
    )
    assert output == "1\n"


def test_a_block_with_no_graph_gets_no_verdict():
    torch_xla.sync()
    with profile(memory=MIB) as report:
        pass
    assert (report.fits, str(report)) == (None, "Ran 0 graphs.")


def test_a_short_step_is_timed_in_milliseconds():
    with profile() as report:
        trainer(network())()
    total = sum(each.seconds for each in report.time)
    took = f"{total * 1e3:.2f} ms" if total < 1 else f"{total:,.2f} s"
    assert f"The device took {took}: forward " in str(report)


def test_a_dry_run_leaves_autocast_no_cast_without_values():
    layer, x = nn.Linear(4, 4).to("xla"), data(2, 4).to("xla")
    with torch.autocast("xla"):
        expected = layer(x).cpu()
    with torch.autocast("xla"):
        with profile(run=False):
            layer(x)
        assert_same(layer(x), expected)


def test_a_dry_run_sizes_terabytes_of_weights_that_were_never_allocated():
    with torch.device("xla"):
        model, x = nn.Linear(1 << 20, 1 << 20, bias=False), torch.ones(2, 1 << 20)
    try:
        with profile(run=False, memory=16 << 30) as report:
            model(x).sum().backward()
        assert model.weight.grad is None and not report.fits
    finally:
        del model
    assert report.memory[0].bytes >= 4 << 40
    assert re.fullmatch(
        r"It does not fit in 16.00 GiB: it needs [\d.]+ TiB more.", str(report).split("\n")[1]
    )
    assert str(report).endswith(
        "These are the CPU compiler's figures. Another device's will differ."
    )


@pytest.mark.parametrize(
    ("use", "found"), [(torch.Tensor.tolist, "a read"), (torch.median, "median running on the CPU")]
)
def test_a_dry_run_refuses_to_read(use, found):
    x = data(3).to("xla")

    @profile(run=False)
    def step():
        use(x.add_(1))

    assert str(error_of(step)) == (
        f"profile(): expected nothing that needs values under `run=False`, got {found}."
    )
    assert_same(x, data(3))


def test_the_page_keeps_a_users_text_as_text(tmp_path):
    name = '<script>alert("é & @")</script>'
    model = nn.Sequential()
    model.add_module(name, nn.Linear(64, 64))
    with profile(memory=MIB) as report:
        model.to("xla")(data(8, 64).to("xla")).cpu()
    report.save(tmp_path / "profile.html")
    parser, tags, texts = html.parser.HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((tmp_path / "profile.html").read_text(encoding="utf-8"))
    assert "script" not in tags and {"svg", "circle", "table"} <= tags
    assert any(text.endswith(f" in {name}") for text in texts)
    assert report.fits and report._repr_html_() in (tmp_path / "profile.html").read_text("utf-8")


def test_it_shares_a_step_with_checked():
    step = trainer(network())
    with checked(), profile() as report:
        step()
    assert report.peak_bytes > 0
    assert {each.module for each in report.time if each.op == "linear" and each.line} == {"0", "1"}


def test_what_it_refuses():
    def message(**options):
        return str(error_of(profile(**options).__enter__))

    assert (
        message(memory=0) == "profile(): expected `memory` to be a positive number of bytes, got 0."
    )
    with profile() as report:
        assert message() == "profile(): expected no other profile() to be open."
        assert str(error_of(getattr, report, "time")) == (
            "profile(): expected the block to have ended before its report is read."
        )
    assert (report.peak_bytes, report.memory) == (0, [])


def test_eager_mode_is_refused(eager):
    assert str(error_of(profile().__enter__)) == (
        "profile(): expected lazy mode, since eager mode has no whole step."
    )


@pytest.mark.parametrize("runs", [False, True])
def test_a_step_that_the_compiler_refuses_still_shows_what_is_largest(runs):
    """The CPU's compiler knows no such target, and quotes it as a TPU's would word its refusal."""
    refusal = "XLA:TPU compile permanent error. Ran out of memory in memory space hbm."
    layer, x = nn.Linear(4, 100, bias=False).to("xla"), torch.ones(50, 4).to("xla")
    with contextlib.suppress(torch.OutOfMemoryError), profile(run=runs) as report:
        result = layer(x)
        line = inspect.currentframe().f_lineno - 1
        call = xlac.stock["_xla_custom_call"]([x], refusal, [[1]], [x.dtype], False, "", 1, {})
        result = result, call[0].neg()
        torch_xla.sync()
    largest = [(each.kind, each.bytes) for each in report.memory[:2]]
    assert largest == [("activations", 20_000), ("weights", 1600)]
    assert (report.fits, report.peak_bytes, report.memory[0].line) == (False, 21_600, line)
    assert "The largest, before the compiler has fused or sharded them:" in str(report)


def test_a_trace_with_no_program_is_an_error(monkeypatch):
    monkeypatch.setattr(Session, "output", lambda self, stop=Session.output: stop(self)[:0])
    with profile(memory=1 << 30) as report:
        trainer(network())()
    assert str(error_of(getattr, report, "fits")) == (
        "profile(): expected XLA's profiler to list the block's programs, got none."
    )


def test_the_page_stacks_kinds_and_keeps_every_row():
    step = trainer(network())
    step()
    with profile() as report:
        step()
    page = report._repr_html_()
    bands = re.findall(r"<title>([a-z ]+)</title></polygon>", page)
    assert {"weights", "optimizer state", "gradients", "activations"} <= set(bands)
    for count, rows in re.findall(r">and (\d+) more</summary>(.*?)</details>", page):
        assert rows.count("<tr>") == int(count) + 1
    assert "<details>" in page
