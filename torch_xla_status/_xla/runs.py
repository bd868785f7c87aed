"""Stands around everything that runs a graph: syncs, reads and compiled functions."""

import contextlib
import dataclasses
import enum
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .. import _C
from .._errors import StatusError, python_error
from .._errors.classifier import XLA_ERRORS, execution_error, is_interruption
from . import graphs, xlac
from .needs import Need
from .patches import Function, always, patch

Result = TypeVar("Result")


@dataclasses.dataclass
class Run:
    op: str  # Its name in errors, such as "sync" or "read".
    tensors: Sequence[torch.Tensor] | None  # What it computes, or None for every live tensor.
    is_claimed: bool = False  # A listener sees to the graph's identity.

    @property
    def ends_step(self) -> bool:
        return self.tensors is None


class Stage(enum.Enum):
    """The order in which listeners hear of a run. Each stands around those that follow."""

    REPORT = enum.auto()  # Raises what went wrong in the run and was put aside.
    RELEASE = enum.auto()  # Lets go of tensors, which then need not be computed.
    REFUSE = enum.auto()  # Stops a graph that cannot run.
    OBSERVE = enum.auto()


# It is called before the run, and may return a block for the run to take place in.
Listener = Callable[[Run], contextlib.AbstractContextManager[None] | None]
_listeners: dict[Stage, list[Listener]] = {stage: [] for stage in Stage}


def listen(stage: Stage, listener: Listener) -> None:
    _listeners[stage].append(listener)


def run(op: str, tensors: Sequence[torch.Tensor] | None, action: Callable[[], Result]) -> Result:
    """Calls `action`, which computes `tensors`, or every live tensor for None."""
    if tensors is None:
        _C.note_sync(torch.device(xlac.default_device()))
    elif tensors and op != "compile":
        _C.note_graph(tensors[0].device)
    this = Run(op, tensors)
    try:
        with contextlib.ExitStack() as stack:
            for listeners in _listeners.values():
                for listener in listeners:
                    if block := listener(this):
                        stack.enter_context(block)
            if op == "read" and tensors and not this.is_claimed:
                graphs.run_if_mistakable(tensors)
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

    @patch(xlac.module, binding, when=always, stays_for=[Need.KERNELS, Need.TOOLS])
    def run_graph(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
        return run(op, computes(*args, **kwargs), lambda: stock(*args, **kwargs))


_runs_a_graph("_xla_step_marker", "sync", _everything)
_runs_a_graph("_xla_sync_live_tensors", "sync", _everything)
_runs_a_graph("_xla_sync_multi", "sync", _its_tensors)
_runs_a_graph("_xla_get_cpu_tensors", "read", _its_tensors)
_runs_a_graph("_xla_warm_up_cache", "compile", _its_tensors)
_runs_a_graph("_run_cached_graph", "compile", _nothing_pending)
_runs_a_graph("_xla_wait_device_ops", "wait_device_ops", _nothing_pending)
