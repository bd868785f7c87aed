"""Launches a graph under a hash of its own, and so that a failure loses as little as it can."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from .._errors import StatusError
from .._errors.classifier import XLA_ERRORS, cause_of, is_in_a_buffer, is_interruption
from . import cuts, graphs, losses, replicas, settling, twins, xlac
from .graphs import Graph
from .recent import Recent
from .recovery import Safeguard

Result = TypeVar("Result")


@dataclasses.dataclass
class _History:
    has_run: bool = False


_histories = Recent(_History, 4096)  # By the graphs' digests.


def launch(
    op: str,
    device: torch.device,
    tensors: Sequence[Tensor] | None,
    action: Callable[[], Result],
    on_graph: Sequence[Callable[[Graph], None]] = (),
) -> Result:
    """`action` runs the graph of `tensors`, or for None of all that is alive on the device."""
    listed = None if tensors is None else list(tensors)
    graph, safeguard = None, None
    try:
        if listed is None and device in settling.leftovers:
            settling.settle_leftovers(device, compute)
        if listed and op != "compile" and xlac.is_eager():
            losses.look_for_eager_losses(device, listed)
        if device in losses.causes and listed != [] and op != "compile":
            losses.refuse(op, device, listed)
        graph = None if listed == [] else twins.told_apart(device, listed)
        if graph and op != "compile":
            # Where torch_xla counts a function's graphs, its nodes would make this one another.
            if not _histories[graph.nodes.digest].has_run and not cuts.is_counting_graphs():
                safeguard = Safeguard(graph)
            for listener in on_graph:
                listener(graph)
        with graphs.sync_locks[device.index] if listed is None else contextlib.nullcontext():
            if graph and op != "compile" and replicas.must_take_turns(graph):
                replicas.start_in_turn(device, listed)
            result = action()
        if graph and safeguard:
            safeguard.wait()
            _histories[graph.nodes.digest].has_run = True
        return result
    except XLA_ERRORS as failure:
        if not (isinstance(failure, StatusError) or is_interruption(failure)):
            _recover(op, device, failure, graph, safeguard, ends_step=listed is None)
        raise
    finally:
        # A traceback keeps its frames, and the program must be free to drop what failed.
        if safeguard:
            safeguard.release()
        if graph:
            graph.release()


def _recover(
    op: str,
    device: torch.device,
    failure: Exception,
    graph: Graph | None,
    safeguard: Safeguard | None,
    ends_step: bool,
) -> None:
    losses.drain(device)
    cause = cause_of(op, failure)
    is_whole = safeguard.restore() if safeguard else op == "compile" and graph is not None
    if not is_whole:
        losses.causes[device] = cause
        losses.mark_as_lost(list(filter(xlac.is_destroyed, graph.roots if graph else ())))
    if is_in_a_buffer(failure) and not (safeguard and safeguard.is_too_large):
        raise losses.error(op, cause) from failure
    # Other ranks would not join in graphs of our own.
    if graph and safeguard and ends_step and not graph.communicates():
        if undone := settling.settle_updates(graph.roots, compute):
            vars(failure).setdefault("__notes__", []).append(undone)
        settling.leftovers[device] = set(map(xlac.tensor_id, graph.roots)), cause


def compute(tensors: Sequence[Tensor]) -> None:
    """Runs a graph of our own, of which no listener hears."""
    if tensors:
        launch("read", tensors[0].device, tensors, functools.partial(xlac.run_together, tensors))
