"""What is left after a run that fails."""

import gc

import pytest
import torch
import torch_xla
import torch_xla.core.xla_model as xm
from debug.test_checked import broken
from support import assert_same, data, error_of, run_script
from torch import nn
from torch_xla.debug import metrics, profiler

from torch_xla_status import _C, StatusCode, disabled
from torch_xla_status._errors.classifier import ADVICE, execution_error
from torch_xla_status._xla import runtime, tensor_info

MIXED = (
    "XLA could not run the pending graph: Seen floating point types of different precisions, but "
    "mixed precision is disallowed.\nFailed after pipeline-start"
)
UNDONE = "\nUpdates in place that needed it were undone: {} from before."


@pytest.fixture(autouse=True)
def nothing_pending():
    gc.collect()
    torch_xla.sync()
    yield
    gc.collect()
    torch_xla.sync()


def computed(*shape):
    tensor = data(*shape).to("xla")
    torch_xla.sync()
    return tensor


def test_the_results_of_a_failed_sync_wait_until_they_are_used():
    x = computed(3)
    doubled, whole, copy = x * 2, (x * 4).long(), x.clone()
    bad = broken(doubled)
    metrics.clear_counters()
    assert str(error_of(torch_xla.sync)) == f"sync(): {MIXED}"
    torch_xla.sync()
    assert metrics.counter_value("UncachedCompile") == 1
    x += 1
    torch_xla.sync()
    with disabled():
        assert_same(copy, data(3))
    assert_same([x, doubled, whole], [data(3) + 1, data(3) * 2, (data(3) * 4).long()])
    assert str(error_of(bad.cpu)) == f"read(): {MIXED}"


def test_a_result_that_a_later_sync_reads_is_computed_once():
    doubled = computed(3) * 2
    bad = broken(doubled)
    error_of(torch_xla.sync)
    later = doubled + 1
    torch_xla.sync()
    assert tensor_info.pending_among([doubled, later, bad]) == [bad]


def test_the_results_of_a_failed_sync_outlive_a_compile():
    x = computed(3)
    doubled = x * 2
    bad = broken(doubled)
    error_of(torch_xla.sync)
    assert_same(torch.compile(lambda x: x.add_(1) * 3, backend="openxla")(x), (data(3) + 1) * 3)
    assert_same([x, doubled], [data(3) + 1, data(3) * 2])
    assert str(error_of(bad.cpu)) == f"read(): {MIXED}"


def test_without_a_step_an_update_is_undone_unless_it_was_read():
    merged, state = computed(3), computed(4)
    merged += 1
    state += broken(merged).sum()
    message = f"sync(): {MIXED}" + UNDONE.format("1 tensor has its value")
    assert str(error_of(torch_xla.sync)) == message
    assert_same([merged, state], [data(3) + 1, data(4)])


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


def built_on_the_device():
    with torch.device("xla"):
        return network()


def from_meta():
    return network().to("meta").to_empty(device="xla")


def loaded(source, make=lambda: network().to("xla")):
    model = make()
    model.load_state_dict(network().to(source).state_dict())
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: network().to("xla"),
        lambda: network().to("xla").double(),
        built_on_the_device,
        lambda: loaded("cpu"),
        lambda: loaded("xla"),
        lambda: loaded("cpu", from_meta),
    ],
)
@pytest.mark.parametrize("options", [{}, {"fused": True}])
def test_failed_first_steps_leave_the_model_as_it_was_prepared(make, options):
    def trained(failures):
        torch.manual_seed(0)
        model, closures = make(), []
        optimizer = torch.optim.AdamW(model.parameters(), 0.01, eps=0.1, **options)
        x = data(3, 4).to("xla", model[0].weight.dtype)
        for fails in [True] * failures + [False] * 2:
            optimizer.zero_grad()
            model(broken(x.float()).to(x.dtype) if fails else x).square().mean().backward()
            optimizer.step()
            xm.add_step_closure(closures.append, [fails])
            error_of(torch_xla.sync) if fails else torch_xla.sync()
        assert closures == [False, False]
        return [each.cpu() for each in model.state_dict().values()]

    torch.testing.assert_close(trained(failures=2), trained(failures=0))


def test_weights_that_were_changed_after_a_forward_pass_are_kept():
    layer = nn.Linear(4, 2).to("xla")
    layer(data(3, 4).to("xla"))
    nn.init.constant_(layer.weight, 2)
    layer.weight.grad = broken(layer.weight.detach()).float()
    torch.optim.SGD([layer.weight], 1).step()
    error_of(torch_xla.sync)
    assert_same(layer.weight, torch.full((2, 4), 2.0))


def test_a_weight_that_is_a_view_goes_back_with_its_base():
    flat = computed(6)
    weight = nn.Parameter(flat[:4])
    optimizer = torch.optim.SGD([weight], 1)
    torch_xla.sync()
    for fails in (True, False):
        weight.grad = broken(weight.detach()).float() if fails else torch.ones(4).to("xla")
        optimizer.step()
        error_of(torch_xla.sync) if fails else torch_xla.sync()
    assert_same([weight, flat[4:]], [data(6)[:4] - 1, data(6)[4:]])


def test_a_step_holds_nothing_that_the_program_drops():
    layer = nn.Linear(4, 2).to("xla").double()
    optimizer = torch.optim.Adam(layer.parameters())
    layer(data(3, 4).double().to("xla")).sum().backward()
    optimizer.step()
    count = len(_C.live_tensors(0))
    del layer, optimizer
    gc.collect()
    assert count - len(_C.live_tensors(0)) >= 10  # Weights, gradients, states and earlier values.


def test_a_step_that_ran_is_kept_whatever_is_raised_after_it():
    x, closures = computed(7, 3), []
    with profiler.Trace("step"):
        x += 1
        xm.add_step_closure(closures.append, ["ran"])
        error_of(torch_xla.sync)
    assert_same(x, data(7, 3) + 1)
    assert closures == ["ran"]


def test_a_retry_with_a_collective_runs():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        from debug.test_checked import broken
        from support import error_of
        weight = torch.ones(2).to("xla")
        weight -= xm.all_reduce("sum", broken(weight).float())
        error_of(torch_xla.sync)
        weight += xm.all_reduce("sum", weight * 2)
        torch_xla.sync()
        print(weight.tolist())
        """,
        XLA_ALWAYS_ALLREDUCE="1",
    )
    assert output == "[3.0, 3.0]\n"


def test_syncs_after_a_failure_do_not_wait(monkeypatch):
    x = computed(3)
    bad = broken(x)
    error_of(torch_xla.sync)
    for turn in range(4):
        if turn == 2:
            monkeypatch.setattr(runtime, "wait", pytest.fail)
        x += 1
        torch_xla.sync()
    monkeypatch.undo()
    del bad


def test_a_refusal_for_size_keeps_stocks_type():
    error = execution_error("sync", ValueError("Ran out of memory in memory space hbm."))
    assert isinstance(error, ValueError) and isinstance(error, torch.OutOfMemoryError)


def test_a_live_int4_tensor_syncs():
    values = [1, 2, -3, 4]
    weight = torch.tensor(values, dtype=torch.int8).to("xla")
    narrow = torch_xla._XLAC._xla_cast_int4(weight, values)
    torch_xla.sync()
    assert not tensor_info.pending_among([narrow])


def test_a_step_that_is_too_large_leaves_the_model():
    def trained(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 4)).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), 0.01)

        def step(rows):
            optimizer.zero_grad()
            batch = data(2, 4).to(device)[None].expand(rows, 2, 4).cumsum(0)
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            torch_xla.sync()

        step(2)
        if device == "xla":
            error = error_of(step, 2**33)
            assert error.code == StatusCode.RESOURCE_EXHAUSTED
            assert str(error).endswith(f"{UNDONE.format('13 tensors have their values')}\n{ADVICE}")
        step(2)
        return list(model.parameters())

    assert_same(trained("xla"), trained("cpu"))


def test_a_lost_tensor_is_a_clear_error():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import error_of
        from torch_xla_status._execution import entry
        entry.FirstRunBackup = lambda graph: None  # As for a graph that has run before.
        weight, other = torch.ones(4).to("xla"), torch.ones(4).to("xla")
        torch_xla.sync()
        weight += 1
        huge = other[0].expand(2**20, 2**20) + 1
        print(error_of(torch_xla.sync, wait=True))
        for read in (weight.cpu, (weight + 1).cpu, weight.sum().item):
            print(error_of(read))
        later, fine = weight * 2, other * 2
        print(error_of(torch_xla.sync).code.name, error_of(later.cpu).code.name)
        torch_xla.sync()
        weight.copy_(fine)
        print(weight.tolist())
        """
    )
    cause = "out of memory: the pending graph asked for 4,096.00 GiB (4398046511104 bytes)."
    lost = (
        "read(): expected tensors that have values, got one that was lost when an earlier graph "
        f"failed. Make or load it again. That graph's error was: {cause}"
    )
    assert output.splitlines() == [
        f"sync(): {cause}",
        "`profile(run=False)` shows what a step holds, without running out of memory.",
        *[lost] * 3,
        "DATA_LOSS DATA_LOSS",
        "[2.0, 2.0, 2.0, 2.0]",
    ]


def test_a_tensor_that_eager_mode_has_lost():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import error_of
        torch_xla.experimental.eager_mode(True)
        x = torch.ones(4).to("xla")
        huge = x[0].expand(2**20, 2**20)
        try:
            x + 1
        except RuntimeError as error:
            print("memory" in str(error))
        print(error_of(huge.sum).code.name, error_of(huge.cpu).code.name, (x + 1).tolist())
        """
    )
    assert output == "True\nDATA_LOSS DATA_LOSS [2.0, 2.0, 2.0, 2.0]\n"


def test_a_compile_failure_that_nothing_held(monkeypatch):
    monkeypatch.setattr("torch_xla_status._execution.entry.FirstRunBackup", lambda graph: None)
    x = computed(3)
    bystander, bad = x * 2, broken(x)
    assert str(error_of(torch_xla.sync)) == f"sync(): {MIXED}"
    assert (bystander.shape, error_of(bystander.cpu).code) == (x.shape, StatusCode.DATA_LOSS)
    del bad
    assert_same(x + 1, data(3) + 1)


def test_a_graph_that_has_run_goes_straight_to_stock():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla_status._install import callbacks
        x = torch.zeros(1).to("xla")
        runs = [lambda y: torch_xla.sync(), torch.Tensor.cpu, torch.Tensor.item]
        for run, op in zip(runs, [torch.exp, torch.cos, torch.cosh]):
            run(op(x))
        callbacks.execute = None
        for run, op in zip(runs, [torch.exp, torch.cos, torch.cosh]):
            run(y := op(x))
            print(y.item())
            del y
        """
    )
    assert output == "1.0\n" * 3


def test_a_step_is_undone_under_spmd_after_a_compiled_function_has_read_its_tensor():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from debug.test_checked import broken
        torch_xla.runtime.use_spmd()
        x = torch.ones(2).to("xla")
        torch.compile(lambda a: a * 3, backend="openxla")(x)
        bad = broken(x * 2)
        x.add_(1)
        try:
            torch_xla.sync()
        except torch_xla_status.StatusError:
            print(x.tolist())
        """,
    )
    assert output == "[1.0, 1.0]\n"
