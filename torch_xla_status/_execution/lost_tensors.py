"""Tensors whose values a failed run has destroyed. On stock, using one aborts the process.

We give each a placeholder for its input and defer it, so that no sync computes it. A graph that
needs one is refused with DATA_LOSS.
"""

import contextlib

import torch
from torch import Tensor

from .. import _C
from .._errors import StatusCode, StatusError, python_error
from .._errors.classifier import XLA_ERRORS
from .._xla import computations, runtime
from .._xla.emit import identity, xla_type
from .._xla.tensor_info import has_node, is_destroyed, is_placeholder
from . import graphs
from .graphs import Graph

# For each device on which a run has failed: the text of its last failure.
causes: dict[torch.device, str] = {}
NEVER_RAN = "It was made under `profile(run=False)`, which runs nothing."


def drain(device: torch.device) -> None:
    """Waits for the device, and swallows the failure that stock would raise again later."""
    with contextlib.suppress(*XLA_ERRORS):
        runtime.wait(device)


def mark_as_lost(tensors: list[Tensor]) -> None:
    """Makes each a deferred tensor whose input is a placeholder."""
    for tensor in tensors:
        shape = {"type": xla_type(tensor.dtype), "sizes": _C.last_sizes(tensor)}
        with graphs.lock_for_tracing(tensor.device):
            _C.set_ir_value(tensor, identity(graphs.DEFERRED, computations.placeholder(shape)))


def lost_among(tensors: list[Tensor]) -> list[Tensor]:
    """Returns those that have no value, or are computed from one that has none."""
    lost = list(filter(is_placeholder, tensors))
    if traced := list(filter(has_node, tensors)):
        graph = graphs.graph_of(traced)
        lost += graph.at(graph.ir.roots_without_values())
    return lost


def mark_lost_tensors(device: torch.device, cause: str) -> None:
    """Marks every tensor that has no value. Nothing may be running on the device."""
    tensors = _C.live_tensors(device.index)
    mark_as_lost(list(filter(is_destroyed, tensors)))
    mark_as_lost(lost_among(tensors))
    causes[device] = cause


def find_eager_failure(device: torch.device, tensors: list[Tensor]) -> None:
    """Marks lost tensors if an eager op has failed. Stock raised that where we could not see it."""
    if awaited := list(filter(is_placeholder, tensors)):
        runtime.sync_tensors(awaited)  # It only waits for them.
        if any(map(is_placeholder, awaited)):
            mark_lost_tensors(device, "raised earlier, by an op in eager mode.")


def raise_if_inputs_are_lost(op: str, device: torch.device, graph: Graph) -> None:
    """Raises if the graph needs a lost tensor. The roots that depend on one become lost too."""
    if device in causes and graph.ir.has([graphs.DEFERRED]):
        runtime.wait(device)  # Until then, a result that is on its way has no value either.
        if lost := graph.ir.roots_without_values():
            mark_as_lost(graph.at(lost))
            raise error(op, causes[device])


def error(op: str, cause: str) -> StatusError:
    detail = (
        "expected tensors that have values, got one that was lost when an earlier graph failed. "
        f"Make or load it again. That graph's error was: {cause}"
    )
    if cause == NEVER_RAN:
        detail = f"expected tensors that have values, got one that has none. {cause}"
    return python_error(op, detail, StatusCode.DATA_LOSS)
