"""Brings the error that a kernel returned to the thread that called it."""

import collections
import contextlib
import threading
import weakref
from collections.abc import Iterator

import torch

from .. import _C
from .._errors import StatusError
from .._errors.user_lines import Line, user_line
from .._execution import entry, hooks, steps
from .._execution.graphs import Graph
from .._xla import features, runtime
from .._xla.targets import ONE_CPU
from . import _plugin

_lock = threading.Lock()
# The targets that each thread has called since its last sync.
_called: weakref.WeakKeyDictionary[threading.Thread, set[str]] = weakref.WeakKeyDictionary()
# Autograd's threads never sync, so the errors of their calls go to whoever runs them.
_backward_has_calls = False
_last_line: dict[str, Line | None] = {}
_undelivered: weakref.WeakKeyDictionary[threading.Thread, StatusError] = weakref.WeakKeyDictionary()
# Graphs that may hold a kernel take turns on a device, so that an error is known to be theirs.
_turns: dict[str, threading.RLock] = collections.defaultdict(threading.RLock)


def note_call(target: str) -> None:
    global _backward_has_calls
    with _lock:
        if _plugin.has_handler(target):
            _last_line[target] = user_line()
        if torch._C._current_autograd_node():
            _backward_has_calls = True
        else:
            _called.setdefault(threading.current_thread(), set()).add(target)


class _Updates:
    """The results of a run that depend on a kernel. One that fails gives them NaN."""

    def __init__(self, run: hooks.Run) -> None:
        self._may_donate = run.kind == "sync"
        self._pairs: list[tuple[torch.Tensor, torch.Tensor]] = []

    def keep(self, graph: Graph) -> None:
        if tensors := graph.at(graph.ir.roots_depending_on(["xla::custom_call"])):
            runtime.wait(tensors[0].device)
            self._pairs = steps.values_before_step(tensors)
            if self._may_donate:
                runtime.sync_tensors(graph.roots)

    def take_back(self) -> str:
        pairs, self._pairs = self._pairs, []
        undone = steps.undo(None, pairs)
        entry.compute_without_hooks([tensor for tensor, _ in pairs])
        return undone


@contextlib.contextmanager
def _reporting(run: hooks.Run) -> Iterator[None]:
    """Wraps a run of a graph, and raises the first kernel error that is this thread's."""
    global _backward_has_calls
    me, runs_everything = threading.current_thread(), run.ends_step
    may_run_kernels = bool(_called) or _backward_has_calls
    updates = _Updates(run)
    if may_run_kernels and _C.current_target() in ONE_CPU:
        run.on_graph.append(updates.keep)
    with _turns[runtime.default_device()] if may_run_kernels else contextlib.nullcontext():
        yield
        if may_run_kernels:
            runtime.wait()
        with _lock:
            while failure := _plugin.take_kernel_error():
                target, error = failure
                if undone := updates.take_back():
                    error.__notes__.insert(0, undone)
                _deliver(target, error, me, runs_everything)
            if runs_everything:
                _called.pop(me, None)
                _backward_has_calls = False
            mine = _undelivered.pop(me, None)
    if mine:
        raise mine


def _deliver(
    target: str, error: StatusError, runner: threading.Thread, ran_everything: bool
) -> None:
    if line := _last_line.get(target):
        error.__notes__.insert(0, f"The kernel was last called at {line}.")
    callers = [
        thread for thread, targets in _called.items() if target in targets and thread.is_alive()
    ]
    # A sync runs other threads' calls too. A read runs only what its own result depends on.
    if runner in callers or not callers:
        callers = [runner]
    elif not ran_everything:
        callers.append(runner)
    for thread in callers:
        _undelivered.setdefault(thread, error)


features.on_change.append(lambda: hooks.switch(hooks.Stage.REPORT, _reporting, _plugin.is_loaded()))
