"""What is left after a run that fails."""

import gc

import pytest
import torch
import torch_xla
from debug.test_checked import broken
from support import assert_same, data, error_of, run_script
from torch import nn

from torch_xla_status import StatusCode
from torch_xla_status._errors.classifier import ADVICE
from torch_xla_status._xla import losses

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


def test_a_failed_compile_leaves_the_others_pending():
    x = computed(3)
    doubled, whole, copy = x * 2, (x * 4).long(), x.clone()
    x += 1
    bad = broken(doubled)
    assert str(error_of(torch_xla.sync)) == f"sync(): {MIXED}"
    assert str(error_of(bad.cpu)) == f"read(): {MIXED}"
    del bad
    gc.collect()
    torch_xla.sync()
    start = data(3)
    assert_same([x, doubled, whole, copy], [start + 1, start * 2, (start * 4).long(), start])
    assert not losses.causes


def test_what_still_fails_does_not_stop_the_next_sync():
    x = computed(3)
    doubled = x * 2
    bad = broken(doubled)
    error_of(torch_xla.sync)
    x += 1
    torch_xla.sync()
    assert_same([x, doubled], [data(3) + 1, data(3) * 2])
    assert str(error_of(bad.cpu)) == (
        "read(): expected tensors that have values, got one that was lost when an earlier graph "
        f"failed. Make or load it again. That graph's error was: {MIXED}"
    )


def test_only_the_updates_that_fail_are_undone():
    good, bad, other = computed(3), computed(4), computed(5)
    good.sin_().cos_().exp_().add_(2)
    bad += broken(bad)
    other *= 2
    message = f"sync(): {MIXED}" + UNDONE.format("1 tensor has its value")
    assert str(error_of(torch_xla.sync)) == message
    assert_same([good, bad, other], [data(3).sin().cos().exp() + 2, data(4), data(5) * 2])


def test_a_step_that_is_too_large_leaves_the_model():
    def trained(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 4)).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), 0.01, capturable=device == "xla")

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
            assert str(error).endswith(f"{UNDONE.format('16 tensors have their values')}\n{ADVICE}")
        step(2)
        return list(model.parameters())

    assert_same(trained("xla"), trained("cpu"), at_least=1e-2)


def test_a_lost_tensor_is_a_clear_error():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import error_of
        from torch_xla_status._xla import launching, losses
        launching.Safeguard = lambda graph: None  # As for a graph that has run before.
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
        del huge, later, read
        __import__("gc").collect()
        torch_xla.sync()
        print(losses.causes)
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
        "{}",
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
    monkeypatch.setattr("torch_xla_status._xla.launching.Safeguard", lambda graph: None)
    x = computed(3)
    bystander, bad = x * 2, broken(x)
    assert str(error_of(torch_xla.sync)) == f"sync(): {MIXED}"
    assert (bystander.shape, error_of(bystander.cpu).code) == (x.shape, StatusCode.DATA_LOSS)
    del bad
    assert_same(x + 1, data(3) + 1)
