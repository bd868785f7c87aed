"""The slow path of a run, for a graph that is new or needs work. See Note [Running a graph]."""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .. import _C
from .._errors import StatusError
from .._errors.classifier import XLA_ERRORS, execution_error, is_interruption
from .._xla import modes, runtime
from . import captures, graphs, hash_collisions, hooks, lost_tensors, recovery, replicas, steps
from .graphs import Graph
from .hooks import Run
from .recovery import FirstRunBackup

Result = TypeVar("Result")
Tensors = Sequence[Tensor] | None  # None stands for every live tensor of the device.
# A generator that yields stock's function in place of calling it. C++ makes the call, and sends the
# result back or throws the exception in. See Note [No frames above stock].
Execution = Generator[Callable[[], Any], Any, Result]


def execute(
    kind: str, tensors: Tensors, device: torch.device, call_stock: Callable[[], Result]
) -> Execution[Result]:
    """Runs a graph inside the hooks. XLA's errors become StatusError."""
    run = Run(kind, tensors, device)
    try:
        with contextlib.ExitStack() as stack:
            for hook in hooks.installed:
                if context := hook(run):
                    stack.enter_context(context)
            return (yield from _launch(run, call_stock))
    except XLA_ERRORS as failure:
        if _is_from_xla(failure):
            raise execution_error(run.kind, failure) from failure
        raise


def recover(
    kind: str, tensors: Tensors, device: torch.device, roots: list[Tensor], failure: Exception
) -> None:
    """Handles a failure on the fast path. If this returns, `failure` is raised as it is."""
    try:
        if isinstance(failure, XLA_ERRORS) and _is_from_xla(failure):
            recovery.recover(Run(kind, tensors, device), failure, roots, None)
            raise execution_error(kind, failure) from failure
    finally:
        roots.clear()  # A traceback keeps this frame.
        if tensors is None:
            steps.drop_snapshots(device)


def _is_from_xla(failure: Exception) -> bool:
    return not (isinstance(failure, StatusError) or is_interruption(failure))


def _launch(run: Run, call_stock: Callable[[], Result]) -> Execution[Result]:
    """Prepares the graph, has stock run it, and saves the tensors if that fails."""
    device, graph, backup, succeeded = run.device, None, None, False
    has_no_graph = run.tensors is not None and _are_computed(device, run.tensors)
    # With no graph the call only waits for the device, and must not hold up other threads.
    with contextlib.nullcontext() if has_no_graph else graphs.lock_for_execution(device):
        try:
            if run.tensors and run.kind != "compile" and modes.is_eager():
                lost_tensors.find_eager_failure(device, list(run.tensors))
                has_no_graph = False
            graph = None if has_no_graph else prepare_graph(device, run.tensors)
            if graph and run.kind != "compile":
                lost_tensors.raise_if_inputs_are_lost(run.kind, device, graph)
                # Under `max_different_graphs`, a backup's nodes would count as another graph.
                if not _C.has_run_before(graph.ir) and not captures.is_counting_graphs():
                    backup = FirstRunBackup(graph)
                for callback in run.on_graph:
                    callback(graph)
                if replicas.must_take_turns(graph):
                    replicas.start_in_turn(device, run.tensors)
            result = yield call_stock
            if graph and backup:
                backup.wait()
                is_special = graph.is_salted or replicas.must_take_turns(graph)
                _C.note_success(graph.ir, not (is_special or graph.ir.has([graphs.DEFERRED])))
            succeeded = True
            return result
        except XLA_ERRORS as failure:
            if _is_from_xla(failure):
                recovery.recover(run, failure, graph.roots if graph else [], backup)
            raise
        finally:
            if run.tensors is None:
                steps.drop_snapshots(device, has_synced=succeeded)
            # A traceback keeps this frame, and the program must be free to drop what failed.
            if backup:
                backup.release()
            if graph:
                graph.release()


def _are_computed(device: torch.device, tensors: Sequence[Tensor]) -> bool:
    with graphs.lock_for_execution(device):
        return not graphs.roots_among(list(tensors))


def prepare_graph(device: torch.device, tensors: Tensors) -> Graph | None:
    """Returns the graph of the tensors, or of a sync for None, ready for stock to compile."""
    with graphs.lock_for_tracing(device):
        if not (roots := graphs.roots_of(device, tensors)):
            return None
        graph = Graph(roots)
        if len(graph.roots) < len(roots) and device in lost_tensors.causes:
            # Some roots are deferred. A read needs them all, and a sync those that its graph reads.
            deferred = sorted({*range(len(roots))} - {*graph.ir.outputs})
            for position in graph.ir.deferred_operands if tensors is None else deferred:
                graphs.make_pending(roots[position])
            graph = Graph(roots)
        if not graph.roots:
            return None
        hash_collisions.salt_if_hash_collides(graph)
        return graph


def compute(kind: str, tensors: Sequence[Tensor], donates: bool = False) -> None:
    """Computes tensors for the program, as a read would, and leaves them on the device.

    With `donates`, an update in place reuses its old buffer, which no other tensor may need.
    """
    if tensors:
        call_stock = functools.partial(runtime.sync_tensors, tensors, donates)
        _C.execute(kind, tensors[0].device, tensors, call_stock)


def compute_without_hooks(tensors: Sequence[Tensor]) -> None:
    """Runs a graph of the extension's own, which no tool is to see. XLA's errors stay raw."""
    if tensors:
        call_stock = functools.partial(runtime.sync_tensors, tensors)
        _C.run_generator(_launch(Run("read", tensors, tensors[0].device), call_stock))
