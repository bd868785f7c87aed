"""Launches a graph under a hash of its own, and so that a failure loses as little as it can."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _C
from .._errors import StatusError
from .._errors.classifier import XLA_ERRORS, is_interruption
from .._xla import modes, runtime
from . import cuts, graphs, hash_collisions, lost_tensors, recovery, replicas, steps
from .graphs import Graph
from .recovery import FirstRunGuard

Result = TypeVar("Result")
# A generator for `_C.run_generator()`.
Launch = Generator[Callable[[], Any], Any, Result]


@dataclasses.dataclass
class _History:
    has_run: bool = False


@functools.lru_cache(maxsize=4096)
def _history_of(digest: bytes) -> _History:
    return _History()


def graph_to_run(device: torch.device, tensors: list[Tensor] | None) -> Graph | None:
    """Returns the graph of the tensors, or of a sync for None, as it is to be compiled."""
    with graphs.sync_lock(device):
        if not (roots := graphs.roots_of(device, tensors)):
            return None
        graph = Graph(roots)
        if device in lost_tensors.causes and len(graph.roots) < len(roots):
            unread = sorted({*range(len(roots))} - {*graph.nodes.computed})
            for position in graph.nodes.skipped_but_read if tensors is None else unread:
                graphs.make_pending(roots[position])
            graph = Graph(roots)
        if not graph.roots:
            return None
        hash_collisions.salt_if_hash_collides(graph)
        return graph


def launch(
    op: str,
    device: torch.device,
    tensors: Sequence[Tensor] | None,
    action: Callable[[], Result],
    on_graph: Sequence[Callable[[Graph], None]] = (),
) -> Launch[Result]:
    """`action` runs the graph of `tensors`, or for None of all that is alive on the device."""
    listed = None if tensors is None else list(tensors)
    graph, first_run, has_synced = None, None, False
    with graphs.run_lock(device):
        is_computed = listed is not None and not graphs.roots_among(listed)
    # A read of computed tensors only waits for the device, and must not hold up other threads.
    with contextlib.nullcontext() if is_computed else graphs.run_lock(device):
        try:
            if listed and op != "compile" and modes.is_eager():
                lost_tensors.find_eager_failure(device, listed)
                is_computed = False
            graph = None if is_computed else graph_to_run(device, listed)
            if graph and op != "compile":
                lost_tensors.refuse(op, device, graph)
                # Where torch_xla counts a function's graphs, its nodes would make this one another.
                if not _history_of(graph.nodes.digest).has_run and not cuts.is_counting_graphs():
                    first_run = FirstRunGuard(graph)
                for listener in on_graph:
                    listener(graph)
                if replicas.must_take_turns(graph):
                    replicas.start_in_turn(device, listed)
            result = yield action
            if graph and first_run:
                first_run.wait()
                _history_of(graph.nodes.digest).has_run = True
            has_synced = True
            return result
        except XLA_ERRORS as failure:
            if not (isinstance(failure, StatusError) or is_interruption(failure)):
                recovery.recover(op, device, failure, graph, first_run, ends_step=listed is None)
            raise
        finally:
            if listed is None:
                steps.end_step(device, has_synced)
            # A traceback keeps its frames, and the program must be free to drop what failed.
            if first_run:
                first_run.release()
            if graph:
                graph.release()


def compute(tensors: Sequence[Tensor]) -> None:
    """Runs a graph of our own, of which no listener hears."""
    if tensors:
        action = functools.partial(runtime.sync_tensors, tensors)
        _C.run_generator(launch("read", tensors[0].device, tensors, action))
