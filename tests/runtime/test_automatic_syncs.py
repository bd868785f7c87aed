"""Steps that end by themselves. See Note [Automatic syncs]."""

import itertools
import threading

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
from support import data, run_script
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch_xla.debug import metrics
from torch_xla.distributed.parallel_loader import MpDeviceLoader

from torch_xla_status import disabled, explain, profile
from torch_xla_status._xla.tensor_info import pending_among

SWITCH = "TORCH_XLA_STATUS_AUTO_SYNC"
LOOPS = []


def loop(function):
    LOOPS.append(function)
    return function


@pytest.fixture(autouse=True)
def nothing_pending():
    torch_xla.sync()


def network(device, *middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 6), nn.Tanh(), *middle, nn.Linear(6, 5)).to(device)


def batches(device):
    return ((data(4, 5) + turn).sin().to(device) for turn in itertools.count())


def train(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


@loop
def with_an_optimizer(device):
    optimizer = torch.optim.Adam((model := network(device)).parameters(), 0.1, eps=0.01)
    for x in batches(device):
        yield train(optimizer, model(x).square().mean())


@loop
def with_two_optimizers_on_one_loss(device):
    model = network(device)
    first, last = (torch.optim.SGD(model[at].parameters(), 0.1) for at in (0, -1))
    for x in batches(device):
        last.zero_grad()
        yield train(first, model(x).square().mean())
        last.step()


@loop
def with_weights_on_other_devices_too(device):
    model = network(device)
    first, last = (nn.Parameter(torch.ones(2, device=each)) for each in ("cpu", "meta"))
    optimizer = torch.optim.SGD([first, *model.parameters(), last], 0.1)
    for x in batches(device):
        yield train(optimizer, model(x).square().mean())


class Unhashable(torch.optim.SGD):
    __hash__ = None


@loop
def with_an_optimizer_that_has_no_hash(device):
    optimizer = Unhashable((model := network(device)).parameters(), 0.1)
    for x in batches(device):
        yield train(optimizer, model(x).square().mean())


@loop
def by_hand_with_no_read(device):
    model = network(device)
    for x in batches(device):
        model.zero_grad()
        (loss := model(x).square().mean()).backward()
        for weight in model.parameters():
            weight.data.add_(weight.grad, alpha=-0.1)
        yield loss.detach()


@loop
def with_a_new_leaf_at_each_turn(device):
    weight = data(5).to(device)
    for x in batches(device):
        (loss := (x @ weight.requires_grad_()).sin().mean()).backward()
        weight = (weight - weight.grad).detach()
        yield loss.item()


@loop
def with_state_and_a_read(device):
    state = data(5).to(device)
    for x in batches(device):
        state = (state + x.sum(0)).tanh()
        yield state.sum().item()


@loop
def with_an_average_of_statistics(device):
    norm = nn.BatchNorm1d(5, momentum=None).to(device).requires_grad_(False)
    for x in batches(device):
        norm(x)
        yield norm.running_var.sum().item()


def compiles():
    return metrics.counter_value("UncachedCompile") or 0


def runs():
    return compiles() + (metrics.counter_value("CachedCompile") or 0)


@pytest.mark.parametrize("make", LOOPS)
def test_a_loop_settles_on_one_graph_a_turn(make):
    turns = make("xla")
    values = list(itertools.islice(turns, 6))
    metrics.clear_counters()
    values += itertools.islice(turns, 6)
    assert (compiles(), runs()) == (0, 6)
    expected = list(map(float, itertools.islice(make("cpu"), 12)))
    assert list(map(float, values)) == pytest.approx(expected, abs=1e-3)


def test_the_switch(monkeypatch):
    monkeypatch.setenv(SWITCH, "0")
    metrics.clear_counters()
    list(itertools.islice(with_an_optimizer("xla"), 6))
    assert runs() == 0


@pytest.mark.parametrize("tool", [explain, profile])
def test_the_tools_take_any_optimizer(tool):
    for make in (with_an_optimizer_that_has_no_hash, with_weights_on_other_devices_too):
        with tool():
            losses = list(map(float, itertools.islice(make("xla"), 3)))
        assert losses == pytest.approx(list(map(float, itertools.islice(make("cpu"), 3))), abs=1e-3)


def test_a_weight_may_wrap_other_tensors():
    weight = TwoTensor(*(torch.ones(2).to("xla") for _ in "ab")).requires_grad_()
    optimizer = torch.optim.SGD([weight], 0.25)
    for _ in range(4):
        train(optimizer, (weight * weight).sum())
    assert weight.b.tolist() == [1 / 16] * 2


def test_no_step_is_ended_under_a_dispatch_mode():
    def steps(weight):
        optimizer = torch.optim.SGD([weight], 0.25)
        return [train(optimizer, weight.square().sum()) for _ in range(4)]

    def ones():
        return torch.ones(2).to("xla").requires_grad_()

    metrics.clear_counters()
    make_fx(steps)(ones())
    make_fx(steps, tracing_mode="fake")(ones())
    with FakeTensorMode():
        steps(torch.ones(2, device="xla:0", requires_grad=True))
    assert runs() == 0


def test_a_weight_can_be_swapped_after_a_backward():
    weight, other = (nn.Parameter(torch.full([2], each).to("xla")) for each in (1.0, 2.0))
    weight.sum().backward()
    torch.utils.swap_tensors(weight, other)
    assert weight.tolist() == [2, 2]


def test_an_evaluation_with_no_read_keeps_few_batches():
    counts = 0
    for turn in range(40):
        counts = counts + (torch.full([1 << 20], turn % 4).float().to("xla") * 2).histc(4, 0, 8)
    assert torch_xla._XLAC._get_xla_tensors_text([counts]).count("device_data") < 8
    assert counts.tolist() == [10 << 20] * 4


def accumulates_and_reads(model, optimizer, x):
    for part in range(6):
        (loss := model(x + part).square().mean()).backward()
        loss.item()
    optimizer.step()


def reads_each_layer(model, optimizer, x):
    outputs = list(itertools.accumulate(model, lambda y, layer: layer(y), initial=x))
    for output in outputs:
        output.norm().item()
    train(optimizer, outputs[-1].sum())
    for weight in model.parameters():
        weight.grad.norm().item()


def attacks_its_input(model, optimizer, x):
    for _ in range(5):
        model(x.requires_grad_()).sum().backward()
        x = (x + x.grad / 10).detach()
    train(optimizer, model(x).sum())


def searches_along_a_line(model, optimizer, x):
    def closure():
        model.zero_grad()
        (loss := model(x).square().mean()).backward()
        return loss

    torch.optim.LBFGS(model.parameters(), max_iter=3).step(closure)


@pytest.mark.parametrize(
    "step", [accumulates_and_reads, reads_each_layer, attacks_its_input, searches_along_a_line]
)
def test_a_program_that_syncs_at_each_step_is_left_alone(step):
    model = network("xla", nn.Dropout())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with explain() as report:
        for x in itertools.islice(batches("xla"), 2):
            step(model, optimizer, x)
            torch_xla.sync()
    assert "no sync" not in {each.kind for each in report.findings}


def test_a_short_inner_loop_gets_stocks_graphs_once_the_program_has_synced():
    optimizer = torch.optim.SGD((model := network("xla")).parameters(), 0.1)
    for _ in range(3):
        metrics.clear_counters()
        for x in itertools.islice(batches("xla"), 5):
            train(optimizer, model(x).square().mean())
        torch_xla.sync()
    assert runs() == 1
    losses = [train(optimizer, model(x).sum()) for x in itertools.islice(batches("xla"), 7)]
    assert pending_among(losses) == []


def test_a_loop_settles_after_a_stray_backward():
    network("xla")(data(4, 5).to("xla")).sum().backward()
    turns = with_state_and_a_read("xla")
    list(itertools.islice(turns, 22))
    metrics.clear_counters()
    list(itertools.islice(turns, 4))
    assert (compiles(), runs()) == (0, 4)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("pieces", [list, lambda x: x.split(1), lambda x: x.tensor_split(12)])
def test_a_loop_over_the_slices_of_a_tensor_settles(pieces, trains):
    def values(device):
        weight = nn.Parameter(torch.ones(1).to(device))
        optimizer = torch.optim.SGD([weight], 0.1)
        for turn, batch in enumerate(pieces(data(12, 1).to(device).repeat(1, 1 << 18))):
            if turn == 6:
                metrics.clear_counters()
            loss = (batch * weight).sin().amax()
            yield (train(optimizer, loss) if trains else loss).item()

    actual = list(values("xla"))
    assert compiles() == 0
    assert actual == pytest.approx(list(values("cpu")), abs=1e-2)


@pytest.mark.parametrize("trains", [False, True])
def test_a_loop_that_stops_early_computes_few_of_its_slices(trains):
    rows, weight = list(data(200, 3).to("xla")), nn.Parameter(torch.ones(3).to("xla"))
    optimizer = torch.optim.SGD([weight], 0.1)
    for turn, row in enumerate(rows[:12]):
        if turn == 6:
            metrics.clear_counters()
        loss = (row * weight).cos().amin()
        (train(optimizer, loss) if trains else loss).item()
    assert (compiles(), len(pending_among(rows))) == (0, 200 - 64)


def test_a_tensor_that_would_fill_the_memory_stays_pending():
    state, ones = data(4).to("xla"), torch.ones(1 << 20).to("xla")
    for _ in range(5):
        state = state.sin()
        pairs = (ones[:, None] * state[0]).expand(-1, 1 << 20)
        (state := state + pairs[0, :4]).sum().item()
    assert pending_among([pairs, state]) == [pairs]


def test_a_compiled_function_draws_what_it_does_on_stock():
    def draws():
        torch._dynamo.reset()
        compiled = torch.compile(lambda x: F.dropout(x), backend="openxla")
        compiled(ones := torch.ones(64).to("xla"))
        torch_xla.manual_seed(5)
        total = torch.zeros(9).to("xla")
        for _ in range(5):
            (total := total + torch.rand(9, device="xla")).tolist()
        return compiled(ones).tolist()

    actual = draws()
    with disabled():
        assert actual == draws()


def test_draws_are_those_of_stock_before_and_after_the_programs_sync():
    def draws():
        torch_xla.manual_seed(5)
        total, seen = torch.zeros(9).to("xla"), []
        for turn in range(10):
            total = total + torch.rand(9, device="xla")
            seen.append(total.tolist())
            if turn == 6:
                torch_xla.sync()
        return torch.tensor(seen), xm.get_rng_state()

    with explain() as report:
        values, state = draws()
    with disabled():
        expected, expected_state = draws()
    assert "no sync" in {each.kind for each in report.findings}
    assert torch.allclose(values, expected) and state == expected_state


def test_a_large_tensor_that_the_loop_does_not_use_stays_pending():
    unused = [torch.randn(1 << 20, device="xla"), data(4).to("xla").repeat(1 << 18)]
    exported = torch_xla._XLAC._xla_tpu_custom_call(
        [data(2).to("xla")], "kernel", [[2]], [torch.float32]
    )
    turns = with_an_optimizer("xla")
    list(itertools.islice(turns, 4))
    unused.append(torch.zeros(1 << 20, device="xla"))
    metrics.clear_counters()
    losses = list(itertools.islice(turns, 4))
    assert (compiles(), pending_among(losses)) == (0, [])
    assert len(pending_among(unused + exported)) == 4


def test_no_step_closure_runs():
    called = []
    xm.add_step_closure(called.append, (1,))
    list(itertools.islice(with_an_optimizer("xla"), 4))
    assert called == []
    torch_xla.sync()
    assert called == [1]


def test_a_compiled_function_is_one_graph():
    metrics.clear_counters()
    with torch_xla.compile():
        losses = list(itertools.islice(with_an_optimizer("xla"), 4))
    assert (runs(), pending_among(losses)) == (1, [])


def test_a_loader_syncs_as_it_was_told_to():
    def count_runs():
        optimizer = torch.optim.SGD((model := network("xla")).parameters(), 0.1)
        metrics.clear_counters()
        for x in MpDeviceLoader([data(4, 5)] * 8, torch_xla.device(), batches_per_execution=4):
            train(optimizer, model(x).sum())
        return runs()

    with disabled():
        on_stock = count_runs()
    assert count_runs() == on_stock


def test_no_step_is_ended_while_another_thread_uses_the_device():
    has_worked, may_end = threading.Event(), threading.Event()

    def serve():
        data(2).to("xla").sin()
        has_worked.set()
        may_end.wait()

    turns = with_an_optimizer("xla")
    (thread := threading.Thread(target=serve)).start()
    has_worked.wait()
    try:
        assert len(pending_among(list(itertools.islice(turns, 4)))) == 4
    finally:
        may_end.set()
        thread.join()
    assert pending_among([next(turns), next(turns)]) == []


def test_an_automatic_sync_donates_the_weights():
    metrics.clear_all()
    weight = nn.Parameter(data(123).to("xla"))
    optimizer = torch.optim.SGD([weight], 0.1)
    for _ in range(3):
        train(optimizer, F.softplus(weight).sum())
    assert metrics.metric_data("InputOutputAliasCount")[1] > 0
    assert pending_among([weight]) == []


def test_under_spmd_a_weight_can_be_sharded_after_a_loop():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        from torch_xla_status._xla.tensor_info import pending_among
        torch_xla.runtime.use_spmd()
        later, state = torch.ones(4, 4, device="xla"), torch.ones(4).to("xla")
        for _ in range(5):
            state = state.sin()
            state.sum().item()
        print(len(pending_among([later])), len(pending_among([state])))
        spmd.mark_sharding(later, spmd.Mesh(range(2), (2,)), (0, None))
        print(later.sum().item())
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "1 0\n16.0\n"


def test_under_spmd_a_result_of_the_step_can_be_sharded():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        torch_xla.runtime.use_spmd()
        mesh, x = spmd.Mesh(range(2), (2,)), torch.ones(4, 4).to("xla")
        spmd.mark_sharding(x, mesh, (0, None))
        optimizer = torch.optim.SGD([weight := torch.ones(4).to("xla").requires_grad_()], 0.125)
        for _ in range(4):
            optimizer.zero_grad()
            (y := x * weight).sum().backward()
            optimizer.step()
            spmd.mark_sharding(y := y.detach(), mesh, (None, 0))
            print(y.sum().item(), torch_xla._XLAC._get_xla_sharding_spec(y))
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "".join(f"{total} {{devices=[1,2]0,1}}\n" for total in (16.0, 8.0, 0.0, -8.0))


def test_under_spmd_a_result_of_an_earlier_step_can_be_sharded():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        torch_xla.runtime.use_spmd()
        mesh, x = spmd.Mesh(range(2), (2,)), torch.ones(4, 4).to("xla")
        spmd.mark_sharding(x, mesh, (0, None))
        optimizer = torch.optim.SGD([weight := torch.ones(4).to("xla").requires_grad_()], 0.125)
        results = []
        for _ in range(4):
            optimizer.zero_grad()
            (y := x * weight).sum().backward()
            results.append(y.detach())
            optimizer.step()
        for y in results:
            spmd.mark_sharding(y, mesh, (None, 0))
            print(y.sum().item(), torch_xla._XLAC._get_xla_sharding_spec(y))
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "".join(f"{total} {{devices=[1,2]0,1}}\n" for total in (16.0, 8.0, 0.0, -8.0))


@pytest.mark.slow
def test_ranks_have_no_automatic_sync_and_no_history():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla_status._xla.tensor_info import pending_among
        def replica(rank):
            state, table = torch.ones(4).to("xla"), torch.ones(9, 4).to("xla")
            for turn in range(5):
                state = state + table[turn]
                state.sum().item()
            text = torch_xla._XLAC._get_xla_tensors_text([state])
            print(f"{len(pending_among([state]))} {'read_at' in text}\\n", end="", flush=True)
        torch_xla.launch(replica, start_method="fork")
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "1 False\n" * 2
