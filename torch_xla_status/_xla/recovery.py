"""Keeps a run that fails from taking its tensors with it, as stock's does."""

import contextlib
import math
import os
import re
import resource
from collections.abc import Callable

import torch
from torch import Tensor

from .. import _C
from .._C import Target
from .._errors.classifier import XLA_ERRORS
from . import graphs, losses, xlac
from .emit import through
from .graphs import Graph

_RESULTS = re.compile(r"\b[a-z]+(\d*)\[([\d,]*)\]")


def _host_memory() -> int:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return memory if limit == resource.RLIM_INFINITY else min(memory, limit)


def _may_exhaust_the_host(graph: Graph) -> bool:
    """Whether the results of all its nodes would not fit at once."""
    results = (line.partition("::")[0] for line in xlac.ir_text(graph.roots).splitlines())
    bits = sum(
        int(width or 8) * math.prod(int(size or 1) for size in sizes.split(","))
        for result in results
        for width, sizes in _RESULTS.findall(result)
    )
    return bits // 8 > _host_memory()


class KeptInputs:
    """The values that a graph on one CPU starts from. While this lives, no run overwrites them."""

    def __init__(self, graph: Graph) -> None:
        xlac.wait(graph.roots[0].device)
        self.by_id = xlac.inputs_of(graph.roots)
        self._pins = []
        for tensor in self.by_id.values():
            with contextlib.suppress(*XLA_ERRORS):  # Its value may be an earlier run's error.
                self._pins += [] if xlac.is_dynamic(tensor) else [xlac.pin(tensor)]


def _earlier_value(tensor: Tensor, inputs: dict[int, Tensor]) -> Tensor | None:
    """Returns the input that the tensor has updated in place, if it has."""
    found = inputs.get(xlac.alias_id(tensor))
    is_alike = found is not None and xlac.xla_shape(found, "") == xlac.xla_shape(tensor, "")
    return found if is_alike else None


def take_back(tensors: list[Tensor], inputs: dict[int, Tensor]) -> str:
    """Undoes those that are updates in place. Returns a sentence that says so, if there are any."""
    count = 0
    for tensor in tensors:
        if (earlier := _earlier_value(tensor, inputs)) is not None:
            with graphs.undisturbed(tensor.device):
                _C.rewire(tensor, earlier)
            count += 1
    tensors_have = "1 tensor has its value" if count == 1 else f"{count} tensors have their values"
    return f"Updates in place that needed it were undone: {tensors_have} from before." * (count > 0)


class Safeguard:
    """Stands around the first run of a graph, where nearly all failures are."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._device = graph, graph.roots[0].device
        self._kept: KeptInputs | None = None
        xlac.wait(self._device)  # So that a failure is this graph's own.
        target = _C.current_target()
        # The CPU device runs out of memory in the background, after it has taken donated buffers.
        self.is_too_large = target in (Target.CPU, Target.SPMD_CPUS) and _may_exhaust_the_host(graph)
        if self.is_too_large and target == Target.CPU:
            self._keep_affordable_inputs()
        # A sync skips nodes of this name, so they hold the graph at no cost on the device. Where
        # int16 is widened, stock puts a conversion on top of one.
        with graphs.undisturbed(self._device):
            self._held = [
                (root, through("xla::not_supported", root))
                for root in graph.roots
                if not (root.dtype == torch.int16 and target == Target.NEURON)
            ]

    def _keep_affordable_inputs(self) -> None:
        kept = KeptInputs(self._graph)
        size = sum(each.nbytes for each in kept.by_id.values() if not xlac.is_dynamic(each))
        self._kept = kept if size <= _host_memory() // 4 else None

    def wait(self) -> None:
        """Raises the run's failure, unless finding it out would wait for other ranks."""
        if self._graph.communicates():
            return
        xlac.wait(self._device)
        if self.is_too_large and (computed := list(filter(xlac.has_buffer, self._graph.roots))):
            xlac.fetch([min(computed, key=lambda root: math.prod(_C.last_sizes(root)))])

    def restore(self) -> bool:
        """Makes the roots pending again. Returns whether all that they need is still there."""
        with graphs.undisturbed(self._device):
            for root, held in self._held:
                graphs.rewire(root, "xla::restored", held)
        is_whole = len(self._held) == len(self._graph.roots)
        self._held.clear()
        losses.mark_as_lost(list(filter(xlac.is_destroyed, self._graph.roots)))
        lost = losses.lost_among(self._graph.roots)
        losses.mark_as_lost(lost)
        return is_whole and not lost

    def settle_updates(self, compute: Callable[[list[Tensor]], None]) -> str:
        """Computes the restored updates in place, and takes back those that fail again.

        Otherwise a model would wait for ever on the step that was too large for it.
        """
        pending = xlac.pending(self._graph.roots)
        if not pending or self._graph.communicates():
            return ""
        inputs = xlac.inputs_of(pending)
        updates = [root for root in pending if _earlier_value(root, inputs) is not None]
        if not updates:
            return ""
        graph = graphs.graph_of(updates)
        largest, *others = map(graph.at, graph.nodes.groups())
        return take_back(_failing([largest], compute) + _failing(others, compute), inputs)

    def release(self) -> None:
        """A traceback keeps its frames, and the program must be free to drop what failed."""
        self._held.clear()
        self._kept = None


def _failing(groups: list[list[Tensor]], compute: Callable[[list[Tensor]], None]) -> list[Tensor]:
    tensors = [tensor for group in groups for tensor in group]
    with contextlib.suppress(*XLA_ERRORS):
        compute(tensors)
        return []
    if len(groups) == 1:
        return tensors
    half = len(groups) // 2
    return _failing(groups[:half], compute) + _failing(groups[half:], compute)
