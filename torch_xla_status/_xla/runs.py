"""Stands around everything that runs a graph: syncs, reads and compiled functions."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .. import _C
from .._custom_calls import runnable as targets
from .._debug.record.recorder import current
from .._errors import StatusError, python_error
from .._errors.classifier import XLA_ERRORS, execution_error, is_interruption
from ..ffi import _kernel_errors, _plugin
from . import graphs as wiring
from . import xlac
from .patches import Function, Need, always, patch

Result = TypeVar("Result")


def run(op: str, tensors: Sequence[torch.Tensor] | None, action: Callable[[], Result]) -> Result:
    """Calls `action`, which computes `tensors`, or every live tensor for None."""
    if tensors is None:
        _C.note_sync(torch.device(xlac.default_device()))
    elif tensors and op != "compile":
        _C.note_graph(tensors[0].device)
    if not _plugin.is_loaded():
        return _run(op, tensors, action)
    with _kernel_errors.reporting(runs_everything=tensors is None):
        return _run(op, tensors, action)


def _run(op: str, tensors: Sequence[torch.Tensor] | None, action: Callable[[], Result]) -> Result:
    try:
        with contextlib.ExitStack() as stack:
            recorder = current()
            keeps_a_trail = recorder and recorder.keeps_a_trail and op in ("sync", "read")
            if recorder and keeps_a_trail:
                recorder.trail.tally.live()  # It lets go of what the program has dropped.
            targets.check_runnable(tensors)
            if recorder and recorder.explainer:
                stack.enter_context(recorder.explainer.running(op, tensors))
            if recorder and keeps_a_trail:
                stack.enter_context(recorder.running(op, tensors))
            elif op == "read" and tensors:
                wiring.run_if_mistakable(tensors)
            return action()
    except XLA_ERRORS as failure:
        if isinstance(failure, StatusError) or is_interruption(failure):
            raise
        raise execution_error(op, failure) from failure


class _Reads(threading.local):
    are_refused = False
    was_refused = False


_reads = _Reads()


def read(tensors: Sequence[torch.Tensor], copy: Callable[[], None]) -> None:
    if _reads.are_refused:
        _reads.was_refused = True
        raise python_error("read", "expected no use of a value that is only being traced.")
    run("read", tensors, copy)


def unless_it_reads(trace: Callable[[], Result]) -> Result | None:
    """Calls `trace`, and stops it at its first read: its tensors' values mean nothing."""
    outer = _reads.are_refused, _reads.was_refused
    _reads.are_refused, _reads.was_refused = True, False
    try:
        result = trace()
        return None if _reads.was_refused else result
    except Exception:
        if not _reads.was_refused:
            raise
        return None
    finally:
        _reads.are_refused, _reads.was_refused = outer


def _everything(*args: Any, **kwargs: Any) -> None:
    return None


def _nothing_pending(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
    return []


def _its_tensors(tensors: Sequence[torch.Tensor], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    return list(filter(xlac.is_xla_tensor, tensors))


def _runs_a_graph(binding: str, op: str, computes: Function) -> None:
    """`op` is the binding's name in errors, and `computes` gives its tensors."""

    @patch(xlac.module, binding, when=always, stays_for=Need.KERNELS | Need.TOOLS)
    def run_graph(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
        return run(op, computes(*args, **kwargs), lambda: stock(*args, **kwargs))


_runs_a_graph("_xla_step_marker", "sync", _everything)
_runs_a_graph("_xla_sync_live_tensors", "sync", _everything)
_runs_a_graph("_xla_sync_multi", "sync", _its_tensors)
_runs_a_graph("_xla_get_cpu_tensors", "read", _its_tensors)
_runs_a_graph("_xla_warm_up_cache", "compile", _its_tensors)
_runs_a_graph("_run_cached_graph", "compile", _nothing_pending)
_runs_a_graph("_xla_wait_device_ops", "wait_device_ops", _nothing_pending)


@patch(xlac.module, "_xla_step_marker", when=always, stays_for=Need.KERNELS | Need.TOOLS)
def end_step(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    """An error in the marker cuts `torch_xla.sync()` short, which puts ranks out of step."""
    is_checked = (recorder := current()) and recorder.keeps_a_trail
    try:
        return stock(*args, **kwargs)
    except StatusError:
        if is_checked:
            xlac.finish_step()
        raise
