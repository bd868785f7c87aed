"""Keeps a run that fails from destroying its tensors.

Note [A run that fails]
A sync takes each root's graph away before it compiles, so after a failure stock's tensors have
neither a graph nor a value, and reading one can abort the process:
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L1071
Nearly all failures come at a graph's first run, so `FirstRunBackup` keeps a copy of each root's
node. A graph that has run is kept, whatever was raised after it. Otherwise each root gets its graph
back, *deferred*: under a node named `xla::not_supported`, which a sync skips.
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L78
A deferred tensor is computed only if the program reads it, or a later graph needs it. So nothing is
compiled again unless it is asked for. A sync that fails at its first run also undoes its step; see
Note [Undoing a step]. Later runs have no backup, so their roots are *lost*; see lost_tensors.py.
"""

import collections
import contextlib
from typing import Any

from torch import Tensor

from .. import _C
from .._C import Target
from .._errors.classifier import XLA_ERRORS, cause_of, is_in_a_buffer, is_out_of_memory
from .._xla import runtime, xlac
from .._xla.emit import emit
from .._xla.targets import CPUS
from .._xla.tensor_info import (
    bytes_in,
    has_buffer,
    is_destroyed,
    is_dynamic,
    is_placeholder,
    pending_among,
)
from . import graphs, lost_tensors, steps
from .graphs import Graph
from .hooks import Run

_MOST_FETCHED = 1 << 20


def _may_exhaust_the_host(graph: Graph) -> bool:
    """Whether the results of all the graph's nodes would not fit in memory at once."""
    shapes = collections.Counter(graph.ir.shapes())
    return sum(count * bytes_in(shape) for shape, count in shapes.items()) > runtime.host_memory()


def _pinned_inputs(roots: list[Tensor]) -> list[object]:
    """Returns a DLPack capsule of each input. The CPU device donates no buffer that has one."""
    inputs = [each for each in graphs.inputs_of(roots).values() if not is_dynamic(each)]
    if sum(each.nbytes for each in inputs) > runtime.host_memory() // 4:
        return []
    pins = []
    for each in inputs:
        with contextlib.suppress(*XLA_ERRORS):  # It may hold an earlier run's error.
            # `_to_dlpack` aborts unless the buffer is ready and has no error.
            runtime.fetch([each])
            pins.append(xlac.stock["_to_dlpack"](each))
    return pins


def _first_element(array: Any) -> Any:
    rank = array.shape().rank
    return array.slice([0] * rank, [1] * rank)


def _await_result(result: Tensor) -> None:
    """Fetches `result`, or one element of it. Only that shows that the CPU device had no memory."""
    if result.numel() > _MOST_FETCHED:
        with graphs.lock_for_tracing(result.device):
            (result,) = emit(_C.current_target(), _first_element, [result], [])
    runtime.fetch([result])


class FirstRunBackup:
    """Keeps a deferred copy of each root, from before a graph's first run until that has ended."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._device = graph, graph.roots[0].device
        runtime.wait(self._device)  # So that a failure is this graph's own.
        target = _C.current_target()
        # The CPU device runs out of memory in the background, after it has taken donated buffers.
        self.is_too_large = target in CPUS and _may_exhaust_the_host(graph)
        may_pin = self.is_too_large and target == Target.CPU
        self._pins = _pinned_inputs(graph.roots) if may_pin else []
        with graphs.lock_for_tracing(self._device):
            copies = ((root, graphs.deferred(root)) for root in graph.roots)
            self._copies = [(root, deferred) for root, deferred in copies if deferred is not None]

    def wait(self) -> None:
        """Raises the run's failure, unless finding it out would wait for other ranks."""
        if self._graph.communicates():
            return
        runtime.wait(self._device)
        computed = list(filter(has_buffer, self._graph.roots)) if self.is_too_large else []
        if static := [root for root in computed if not is_dynamic(root)]:
            _await_result(min(static, key=Tensor.numel))

    def restore(self, undoes: bool) -> str:
        """Gives each root its graph back, deferred. With `undoes`, it also undoes the step.

        Returns a sentence for the error, if updates were undone.
        """
        with graphs.lock_for_tracing(self._device):
            for root, deferred in self._copies:
                _C.set_ir_value(root, deferred)
                graphs.make_pending(root)
            roots = [root for root, _ in self._copies]
            lost = set(lost_tensors.lost_among(roots))
            step, pairs = steps.in_progress.get(self._device), []
            if undoes:
                # With no step, an update that the graph reads counts as set-up, and is kept.
                prepared = () if step else self._graph.at(self._graph.ir.roots_used_as_operands())
                updates = set(roots) - lost - set(prepared)
                pairs = steps.values_before_step([root for root in roots if root in updates])
            for root, deferred in self._copies:
                if root not in lost:
                    _C.set_ir_value(root, deferred)
            undone = steps.undo(step if undoes else None, pairs)
            # A retry must not donate the buffers that deferred tensors from before the step read.
            others = [root for root in roots if not step or _C.value_before_step(root) is not None]
            graphs.inputs_of(
                pending_among([each for each in others if each not in lost]), read_only=True
            )
        return undone

    def release(self) -> None:
        """Drops the copies, since a traceback may keep this object alive."""
        _C.uncount_tensors(len(self._copies))
        self._copies.clear()
        self._pins.clear()


def _outputs_have_values(roots: list[Tensor], failure: Exception) -> bool:
    # When the CPU device has no memory for a run, it still makes results, which hold the error.
    if is_out_of_memory(failure) or any(map(is_destroyed, roots)):
        return False
    return not (pending_among(roots) or any(map(is_placeholder, roots)))


def recover(
    run: Run, failure: Exception, roots: list[Tensor], backup: FirstRunBackup | None
) -> None:
    """Leaves every tensor usable or marked as lost, after `run` has raised `failure`."""
    lost_tensors.drain(run.device)
    if roots and (run.kind == "compile" or _outputs_have_values(roots, failure)):
        return
    cause = cause_of(run.kind, failure)
    if backup and (undone := backup.restore(undoes=run.ends_step)):
        vars(failure).setdefault("__notes__", []).append(undone)
    lost_tensors.mark_lost_tensors(run.device, cause)
    if run.ends_step:
        steps.discard_step_closures(run.device)
    if is_in_a_buffer(failure) and not (backup and backup.is_too_large):
        raise lost_tensors.error(run.kind, cause) from failure


def has_deferred_tensors() -> bool:
    pairs = (
        (graphs.roots_of_a_sync(each), graphs.pending_on(each)) for each in lost_tensors.causes
    )
    return any(len(roots) > len(pending) for roots, pending in pairs)
