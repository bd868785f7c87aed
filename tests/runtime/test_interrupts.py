"""Ctrl-C at any moment, and switches from several threads."""

import contextlib
import itertools
import os
import signal
import sys
import threading

import pytest
import torch
import torch_xla
from support import assert_same, data, run_script

import torch_xla_status
from torch_xla_status import _C
from torch_xla_status._debug.observing.observer import current
from torch_xla_status._execution import steps
from torch_xla_status._install import callbacks
from torch_xla_status._xla import features


def interruptions(function, stride=1):
    """Sends SIGINT at each Python call of `function` in turn, and keeps the last traceback."""
    for calls in itertools.count(0, stride):
        left = [calls]

        def count(frame, event, argument, left=left):
            left[0] -= event == "call"
            if left[0] < 0:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

        try:
            try:
                sys.setprofile(count)
                function()
            finally:
                sys.setprofile(None)
        except KeyboardInterrupt as error:
            yield error
        if left[0] >= 0:
            return


@pytest.fixture(autouse=True)
def pythons_handler():
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, outer)


@pytest.mark.parametrize(
    ("tool", "options", "stride"),
    [
        ("checked", {"nans": True}, 1),
        ("compare", {}, 1),
        ("explain", {}, 1),
        ("profile", {}, 7),
        ("profile", {"run": False}, 1009),
        ("disabled", {}, 101),
    ],
)
def test_no_tool_is_left_on(tool, options, stride):
    def block():
        with getattr(torch_xla_status, tool)(**options):
            pass

    x = data(3).to("xla") * 2
    block()
    states = [
        (current(), features.users[features.Feature.TOOLS] > 0, torch_xla_status.is_enabled())
        for _ in itertools.islice(interruptions(block, stride), 60)
    ]
    assert set(states) == {(None, False, True)}
    assert_same(x, data(3) * 2)


@pytest.mark.parametrize("is_eager", [False, True])
def test_no_lock_is_left_held(is_eager):
    def step():
        kept = x.relu() + 1  # noqa: F841
        torch_xla.sync()

    x = data(4).to("xla")
    with torch_xla.experimental.eager_mode_context(is_eager):
        step()
        for _ in interruptions(step):
            (reader := threading.Thread(target=lambda: (x * 2).cpu(), daemon=True)).start()
            reader.join(60)
            assert not reader.is_alive() and torch_xla.experimental.is_eager_mode() == is_eager


def test_blocks_that_overlap_leave_the_extension_on():
    first, second = contextlib.ExitStack(), contextlib.ExitStack()
    first.enter_context(torch_xla_status.disabled())
    second.enter_context(torch_xla_status.disabled())
    first.close()
    assert not torch_xla_status.is_enabled()
    second.close()
    assert torch_xla_status.is_enabled()


def test_threads_may_switch_at_once():
    def switch():
        for _ in range(3):
            with torch_xla_status.disabled():
                pass

    threads = [threading.Thread(target=switch) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert torch_xla_status.is_enabled()
    assert_same(data(3).to("xla").amax(), data(3).amax())


def test_an_interrupt_as_a_sync_returns_still_ends_the_step(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    weight = torch.ones(2).to("xla").requires_grad_()
    for _ in range(3):
        torch_xla.sync()
        loss = (weight * weight).sum()
    assert steps.in_progress
    monkeypatch.setattr(callbacks, "drop_snapshots", interrupt)  # On the fast path.
    monkeypatch.setattr(callbacks, "execute", interrupt)  # On the other.
    with pytest.raises(KeyboardInterrupt):
        torch_xla.sync()
    monkeypatch.undo()
    assert not steps.in_progress and loss.item() == 2


def test_a_copy_still_gets_a_buffer_of_its_own():
    def copied():
        source, copy = data(4).to("xla"), torch.zeros(4).to("xla")
        copy.data.copy_(source)
        return source, copy

    pair = list(copied())
    for _ in interruptions(lambda: pair[1].cpu()):
        source, copy = pair
        torch.add(source, source, out=copy)
        torch_xla.sync()
        assert_same([source.detach(), copy.detach()], [data(4), data(4) * 2])
        pair[:] = copied()


def test_a_native_handler_stays_in_place():
    script = """
        import faulthandler, signal, torch, torch_xla, torch_xla_status
        faulthandler.register(signal.SIGINT, chain=False)
        x = torch.ones(3).to("xla")
        clone = x.clone()
        torch_xla.sync()
        with torch_xla_status.checked():
            pass
        signal.raise_signal(signal.SIGINT)
        print("went on")
    """
    assert run_script(script) == "went on\n"


def test_an_event_loop_hears_of_a_delayed_signal_once():
    handled = []
    signal.signal(signal.SIGINT, lambda *_: handled.append(True))
    reader, writer = os.pipe2(os.O_NONBLOCK)
    outer = signal.set_wakeup_fd(writer)
    try:
        _C.uninterruptible(signal.raise_signal)(signal.SIGINT)
        assert (os.read(reader, 8), handled) == (bytes([signal.SIGINT]), [True])
    finally:
        signal.set_wakeup_fd(outer)
        os.close(reader)
        os.close(writer)
