"""Stands around everything that runs a graph: syncs, reads and compiled functions."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .._debug.recorder import Recorder, current
from .._errors import StatusError
from .._errors.classifier import XLA_ERRORS, execution_error, is_interruption
from ..ffi import _kernel_errors, _plugin
from . import targets, wiring, xlac

Result = TypeVar("Result")


def run(op: str, tensors: Sequence[torch.Tensor] | None, action: Callable[[], Result]) -> Result:
    """Calls `action`, which computes `tensors`, or every live tensor for None."""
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


def read(tensors: Sequence[torch.Tensor], copy: Callable[[], None]) -> None:
    run("read", tensors, copy)


def around(stock: Callable[..., Any], op: str, computes: Any) -> Callable[..., Any]:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return run(op, computes(*args, **kwargs), lambda: stock(*args, **kwargs))

    return stand_in


def ending_the_step(step_marker: Callable[..., Any]) -> Callable[..., Any]:
    """An error in the marker cuts `torch_xla.sync()` short, which puts ranks out of step."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        is_checked = (recorder := current()) and recorder.keeps_a_trail
        try:
            return step_marker(*args, **kwargs)
        except StatusError:
            if is_checked:
                xlac.finish_step()
            raise

    return stand_in


def after_telling(
    stock: Callable[..., Any], tell: Callable[[Recorder], None]
) -> Callable[..., Any]:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if recorder := current():
            tell(recorder)
        return stock(*args, **kwargs)

    return stand_in


def everything(*args: Any, **kwargs: Any) -> None:
    return None


def nothing_pending(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
    return []


def its_tensors(tensors: Sequence[torch.Tensor], *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    return list(filter(xlac.is_xla_tensor, tensors))
