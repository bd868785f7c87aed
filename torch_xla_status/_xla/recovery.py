"""Keeps a run that fails from taking its tensors with it, as stock's does."""

import contextlib
import math
import os
import re
import resource
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._C import Target
from .._errors.classifier import XLA_ERRORS
from . import graphs, losses, xlac
from .emit import emit, through
from .graphs import Graph
from .targets import CPUS

_MOST_FETCHED = 1 << 20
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


def _pinned_inputs(roots: list[Tensor]) -> list[object]:
    """While the results live, a run on one CPU leaves its inputs whole, at the cost of a copy."""
    inputs = [each for each in xlac.inputs_of(roots).values() if not xlac.is_dynamic(each)]
    if sum(each.nbytes for each in inputs) > _host_memory() // 4:
        return []
    pins = []
    for each in inputs:
        with contextlib.suppress(*XLA_ERRORS):  # It may hold an earlier run's error.
            xlac.fetch([each])
            pins.append(xlac.pin(each))
    return pins


def _first_element(array: Any) -> Any:
    rank = array.shape().rank
    return array.slice([0] * rank, [1] * rank)


def _await_result(result: Tensor) -> None:
    """Only a transfer shows that the CPU device had no memory for the run that makes it."""
    if result.numel() > _MOST_FETCHED:
        with graphs.undisturbed(result.device):
            (result,) = emit(_C.current_target(), _first_element, [result], [])
    xlac.fetch([result])


class Safeguard:
    """Stands around the first run of a graph, where nearly all failures are."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._device = graph, graph.roots[0].device
        xlac.wait(self._device)  # So that a failure is this graph's own.
        target = _C.current_target()
        # The CPU device runs out of memory in the background, after it has taken donated buffers.
        self.is_too_large = target in CPUS and _may_exhaust_the_host(graph)
        may_pin = self.is_too_large and target == Target.CPU
        self._pins = _pinned_inputs(graph.roots) if may_pin else []
        # A sync skips nodes of this name, so they hold the graph at no cost on the device. Where
        # int16 is widened, stock puts a conversion on top of one.
        with graphs.undisturbed(self._device):
            self._held = [
                (root, through("xla::not_supported", root))
                for root in graph.roots
                if not (root.dtype == torch.int16 and target == Target.NEURON)
            ]

    def wait(self) -> None:
        """Raises the run's failure, unless finding it out would wait for other ranks."""
        if self._graph.communicates():
            return
        xlac.wait(self._device)
        computed = list(filter(xlac.has_buffer, self._graph.roots)) if self.is_too_large else []
        if static := [root for root in computed if not xlac.is_dynamic(root)]:
            _await_result(min(static, key=Tensor.numel))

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

    def release(self) -> None:
        """A traceback keeps its frames, and the program must be free to drop what failed."""
        _C.uncount_tensors(len(self._held))
        self._held.clear()
        self._pins.clear()
