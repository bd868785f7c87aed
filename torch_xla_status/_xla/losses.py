"""Tensors whose values a failed run took with it. Stock aborts the process when one is used."""

import contextlib

import torch
from torch import Tensor

from .. import _C
from .._errors import StatusCode, StatusError, python_error
from .._errors.classifier import XLA_ERRORS
from . import graphs, xlac
from .emit import xla_type

# The last failure of each device that may have lost tensors. Runs are checked only meanwhile.
causes: dict[torch.device, str] = {}
NEVER_RAN = "It was made under `profile(run=False)`, which runs nothing."


def drain(device: torch.device) -> None:
    """Stock would raise a run's failure once more, at the next use of the device."""
    with contextlib.suppress(*XLA_ERRORS):
        xlac.wait(device)


def mark_as_lost(tensors: list[Tensor]) -> None:
    """Gives each a buffer with no value. Without any, it would fail every later sync."""
    for tensor in tensors:
        shape = {"type": xla_type(tensor.dtype), "sizes": _C.last_sizes(tensor)}
        with graphs.undisturbed(tensor.device):
            _C.rewire(tensor, xlac.placeholder(shape))


def lost_among(tensors: list[Tensor]) -> list[Tensor]:
    """Returns those that have no value, or are computed from one that has none."""
    lost = list(filter(xlac.is_placeholder, tensors))
    if traced := list(filter(xlac.has_node, tensors)):
        graph = graphs.graph_of(traced)
        lost += graph.at(graph.nodes.roots_without_values())
    return lost


def look_for_eager_losses(device: torch.device, tensors: list[Tensor]) -> None:
    """In eager mode a failure comes out of the next op's kernel, where we do not hear of it."""
    if awaited := list(filter(xlac.is_placeholder, tensors)):
        xlac.run_together(awaited)  # It only waits for them.
        if any(map(xlac.is_placeholder, awaited)):
            causes.setdefault(device, "the one that an op raised after it.")


def give_up_what_needs_them(device: torch.device) -> list[Tensor]:
    """Marks the pending tensors that are computed from lost ones as lost too, and returns them."""
    xlac.wait(device)
    lost = lost_among(_C.live_tensors(device.index))
    if not lost:
        del causes[device]
    mark_as_lost(pending := graphs.roots_among(lost))
    return pending


def refuse(op: str, device: torch.device, tensors: list[Tensor] | None) -> None:
    """Raises if a run needs a lost tensor. A sync, for None, gives up what depends on one."""
    if tensors is None:
        lost = give_up_what_needs_them(device)
    else:
        xlac.wait(device)
        lost = lost_among(tensors)
    if lost:
        lost.clear()  # A traceback keeps its frames.
        raise error(op, causes[device])


def error(op: str, cause: str) -> StatusError:
    detail = (
        "expected tensors that have values, got one that was lost when an earlier graph failed. "
        f"Make or load it again. That graph's error was: {cause}"
    )
    if cause == NEVER_RAN:
        detail = f"expected tensors that have values, got one that has none. {cause}"
    return python_error(op, detail, StatusCode.DATA_LOSS)
