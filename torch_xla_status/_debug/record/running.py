"""Runs a recorded step's graph with the tools' probes, and names the op that made it fail."""

import bisect
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _C
from ..._errors import StatusError
from ..._errors.classifier import XLA_ERRORS, execution_error, is_interruption, is_out_of_memory
from ..._xla import launching, xlac
from ..._xla.graphs import communicates
from ..._xla.runs import Run
from .listener import Probe
from .trail import Node, Trail, ancestors


def is_in_a_fallback() -> bool:
    """Whether the read under way is made by an op, and not by the program."""
    return _C.observed_depth() > 1


def may_run_now(tensors: Sequence[Tensor]) -> bool:
    """Whether a graph of our own may compute the tensors, outside a sync."""
    return xlac.execution_is_allowed() and not communicates(tensors)


@contextlib.contextmanager
def with_probes(run: Run, trail: Trail, roots: list[Tensor], probes: list[Probe]) -> Iterator[None]:
    """Stands around the run of `roots`. The probes' tensors are on the host afterwards."""
    probes = [each for each in probes if each.tensors and each.tensors[0].device == run.device]
    roots += (tensor for probe in probes for tensor in probe.tensors)
    roots[:] = xlac.pending([tensor for tensor in roots if tensor.device == run.device])
    if not roots or xlac.is_eager() or not xlac.execution_is_allowed():
        yield
        return
    try:
        with _naming_its_op(run.op, trail, roots):
            if not run.ends_step:
                launching.compute(roots)
            yield
            values = iter(xlac.fetch([tensor for probe in probes for tensor in probe.tensors]))
    except StatusError:
        for probe in probes:
            probe.drop()
        raise
    for probe in probes:
        probe.tensors = [next(values) for _ in probe.tensors]


def compute(trail: Trail, roots: list[Tensor]) -> None:
    """Runs a graph of our own. The sync that follows then has nothing left to do."""
    with _naming_its_op("read", trail, roots):
        launching.compute(roots)


@contextlib.contextmanager
def _naming_its_op(op: str, trail: Trail, roots: list[Tensor]) -> Iterator[None]:
    nodes = [result[0] for result in map(trail.result_of, roots) if result] + [*trail.brief]
    try:
        with naming_the_op(op, trail.largest, nodes):
            yield
    except StatusError:
        trail.brief.clear()
        raise
    finally:
        # A traceback keeps its frames, and the program must be free to drop what failed.
        roots.clear()
        nodes.clear()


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
