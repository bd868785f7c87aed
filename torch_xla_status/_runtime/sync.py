"""Stands around everything that runs a graph: syncs, reads and compiled functions."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .._debug.block import Block, current
from .._errors import StatusError
from .._errors.classifier import XLA_ERRORS, execution_error
from ..ffi import _plugin
from . import targets, xlac

Result = TypeVar("Result")


def run(op: str, tensors: Sequence[torch.Tensor] | None, action: Callable[[], Result]) -> Result:
    """Calls `action`, which computes `tensors`, or every live tensor for None."""
    block = current() if op in ("sync", "read") else None
    try:
        if block and targets.has_noted_calls():
            block.trail.forget_dead()
        targets.check_runnable(tensors)
        with block.running(op, tensors) if block else contextlib.nullcontext():
            result = action()
    except StatusError:
        raise
    except XLA_ERRORS as failure:
        raise execution_error(op, failure, block.trail.largest if block else "") from failure
    _plugin.raise_kernel_error()
    return result


def read(tensors: Sequence[torch.Tensor], copy: Callable[[], None]) -> None:
    run("read", tensors, copy)


def _around(binding: str, op: str, computes: Any) -> Callable[..., Any]:
    @functools.wraps(stock := xlac.stock[binding])
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return run(op, computes(*args, **kwargs), lambda: stock(*args, **kwargs))

    return stand_in


def _after_telling_block(binding: str, tell: Callable[[Block], None]) -> Callable[..., Any]:
    @functools.wraps(stock := xlac.stock[binding])
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if block := current():
            tell(block)
        return stock(*args, **kwargs)

    return stand_in


def _everything(*args: Any, **kwargs: Any) -> None:
    return None


def _nothing_pending(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
    return []


def _its_tensors(tensors: Sequence[torch.Tensor], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    return list(filter(xlac.is_xla_tensor, tensors))


BINDINGS = {
    binding: _around(binding, op, computes)
    for binding, op, computes in [
        ("_xla_step_marker", "sync", _everything),
        ("_xla_sync_live_tensors", "sync", _everything),
        ("_xla_sync_multi", "sync", _its_tensors),
        ("_xla_get_cpu_tensors", "read", _its_tensors),
        ("_xla_warm_up_cache", "compile", _its_tensors),
        ("_run_cached_graph", "compile", _nothing_pending),
        ("_xla_wait_device_ops", "wait_device_ops", _nothing_pending),
    ]
}
# torch.compile and scan trace graphs that they never run as traced, so neither can their checks.
BINDINGS |= {
    binding: _after_telling_block(binding, tell)
    for binding, tell in [
        ("_clear_pending_irs", Block.discard),
        ("_xla_create_placeholder_tensor", Block.pause),
    ]
}
