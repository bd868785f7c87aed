"""Runs a recorded step's graph: under a hash of its own, and so that a failure loses no tensor."""

import bisect
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _C
from ..._errors import StatusError
from ..._errors.classifier import XLA_ERRORS, execution_error, is_interruption, is_out_of_memory
from ..._xla import xlac
from ..._xla.emit import through
from ..._xla.graphs import communicates, digest_of, marker_of
from ..._xla.recent import Recent
from ..._xla.runs import Run
from .listener import Probe
from .trail import Node, Trail, ancestors


@dataclasses.dataclass
class _Graph:
    digest: str = ""
    has_run: bool = False


_graphs = Recent(_Graph, 1024)


def is_in_a_fallback() -> bool:
    """Whether the read under way is made by an op, and not by the program."""
    return _C.observed_depth() > 1


def may_run_now(tensors: Sequence[Tensor]) -> bool:
    """Whether a graph of our own may compute the tensors, outside a sync."""
    return xlac.execution_is_allowed() and not communicates(tensors)


@contextlib.contextmanager
def with_probes(
    run: Run, trail: Trail, device: torch.device, roots: list[Tensor], probes: list[Probe]
) -> Iterator[None]:
    """Stands around the run of `roots`. The probes' tensors are on the host afterwards."""
    probes = [probe for probe in probes if probe.tensors and probe.tensors[0].device == device]
    roots += (tensor for probe in probes for tensor in probe.tensors)
    roots[:] = xlac.pending([tensor for tensor in roots if tensor.device == device])
    if not roots or xlac.is_eager() or not xlac.execution_is_allowed():
        yield
        return
    try:
        with _guarded(run.op, trail, roots) as marker:
            if not run.ends_step:
                xlac.run_together([*roots, marker])
            yield
            # A failure of the run, such as out of memory, shows only at this transfer.
            values = iter(xlac.fetch([*(t for probe in probes for t in probe.tensors), marker]))
    except StatusError:
        for probe in probes:
            probe.drop()
        raise
    for probe in probes:
        probe.tensors = [next(values) for _ in probe.tensors]


def compute(trail: Trail, roots: list[Tensor]) -> None:
    """Runs a graph of our own. The sync that follows then has nothing left to do."""
    if roots := xlac.pending(roots):
        with _guarded("read", trail, roots) as marker:
            xlac.run_together([*roots, marker])


@contextlib.contextmanager
def _guarded(op: str, trail: Trail, roots: list[Tensor]) -> Iterator[Tensor]:
    """Stands around the run of `roots`, and gives one more tensor for that graph to compute.

    That tensor puts the graph's edges in its hash: stock's can take `a * b - c` for `a * c - b`.
    """
    positions = tuple(map(trail.tally.position_of, roots))
    graph = _graphs[xlac.graph_hash(roots), trail.tally.wiring, positions]
    graph.digest = graph.digest or digest_of(xlac.ir_text(roots))
    device = roots[0].device
    marker = marker_of(graph.digest, device)
    # A failed run takes its tensors' graphs with it. A sync skips nodes of this name, so they
    # hold the graphs of a step that has not run before, at no cost on the device.
    at_risk = (root for root in roots if not graph.has_run and not xlac.is_dynamic(root))
    held = [(root, through("xla::not_supported", root)) for root in at_risk]
    nodes = [result[0] for result in map(trail.result_of, roots) if result] + [*trail.brief]
    try:
        with naming_the_op(op, trail.largest, nodes):
            yield marker
        graph.has_run = True
    except StatusError:
        _restore(held)
        trail.brief.clear()
        xlac.replace(marker, torch.zeros((), device=device))
        raise
    finally:
        # A traceback keeps its frames, and the program must be free to drop what failed.
        for kept in (roots, held, nodes):
            kept.clear()


def _restore(held: list[tuple[Tensor, Tensor]]) -> None:
    for root, graph in held:
        xlac.replace(root, through("xla::restored", graph).to(root.dtype))


@contextlib.contextmanager
def naming_the_op(op: str, largest: Any, nodes: Sequence[Node] = ()) -> Iterator[None]:
    try:
        yield
    except XLA_ERRORS as failure:
        if isinstance(failure, StatusError) or is_interruption(failure):
            raise
        if largest and is_out_of_memory(failure):
            culprit = "a graph whose largest result is that of {}() {},".format(*largest[1:])
        else:
            culprit = _first_that_fails([node for node in ancestors(nodes) if not node.reads])
        raise execution_error(op, failure, culprit) from failure


def _first_that_fails(nodes: list[Node]) -> str:
    def on_zeros(node: Node) -> list[Tensor]:
        specs = node.repeat.inputs
        return node.repeat([torch.zeros(size, dtype=dtype, device="xla") for size, dtype in specs])

    def fail(last: int) -> bool:
        try:
            with xlac.as_at_top_level():
                xlac.try_compiling(
                    lambda: [t for node in nodes[: last + 1] for t in on_zeros(node)]
                )
        except XLA_ERRORS:
            return True
        return False

    position = bisect.bisect_left(range(len(nodes)), True, key=fail)
    return str(nodes[position]) if position < len(nodes) else ""
