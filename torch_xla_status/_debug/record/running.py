"""Runs a checked step's graph: under a hash of its own, and so that a failure loses no tensor."""

import bisect
import contextlib
import functools
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..._errors import StatusError
from ..._errors.classifier import XLA_ERRORS, execution_error, is_interruption, is_out_of_memory
from ..._xla import xlac
from ..._xla.cuts import communicates
from ..._xla.graphs import marker_of, through
from .trail import Node, Trail, ancestors

_DEVICE = re.compile(r"device=\w+:\d+")


@functools.lru_cache(maxsize=1024)
def _facts(*key: Any) -> dict[str, Any]:
    """What is known of a graph. Printing one is slow, so each fact is found once."""
    return {}


def may_run_now(tensors: Sequence[Tensor]) -> bool:
    """Whether a graph of our own may compute the tensors, outside a sync."""
    return xlac.execution_is_allowed() and not communicates(tensors)


@contextlib.contextmanager
def running(op: str, trail: Trail, roots: list[Tensor]) -> Iterator[Tensor]:
    """Stands around the run of `roots`, and gives one more tensor for that graph to compute.

    That tensor puts the graph's edges in its hash: stock's can take `a * b - c` for `a * c - b`.
    """
    facts = _facts(xlac.graph_hash(roots), trail.tally.wiring, *map(trail.tally.position_of, roots))
    if "digest" not in facts:
        text = _DEVICE.sub("", xlac.ir_text(roots))  # Ranks must agree on it.
        facts["digest"] = hashlib.sha256(text.encode()).hexdigest()[:32]
    device = roots[0].device
    marker = marker_of(facts["digest"], device)
    # A failed run takes its tensors' graphs with it. A sync skips nodes of this name, so they
    # hold the graphs of a step that has not run before, at no cost on the device.
    at_risk = (root for root in roots if "ran" not in facts and not xlac.is_dynamic(root))
    held = [(root, through("xla::not_supported", root)) for root in at_risk]
    nodes = [result[0] for result in map(trail.result_of, roots) if result] + [*trail.brief]
    try:
        with naming_the_op(op, trail.largest, nodes):
            yield marker
        facts["ran"] = True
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
