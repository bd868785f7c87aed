"""Stock's graph hash leaves out which node feeds which, so two graphs can share one program."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Sequence

import torch
from torch import Tensor
from torch_xla.core import xla_builder as xb

from . import xlac

_OPERANDS = re.compile(r"\((?:%[\d.]+(?:, )?)*\)")
# Printing a graph is slow. A hash is trusted once its reads have agreed this many times, and on
# this many nodes in all, which take about as long to print as a small graph takes to compile.
_TRUSTED_READS = 3
_TRUSTED_NODES = 500


@functools.lru_cache(maxsize=1024)
def _identity(name: str, type: str, sizes: tuple[int, ...]) -> xlac.Computation:
    return xb.create_computation(name, lambda x: x, [xb.mkshape(type, sizes)])


def through(op: str, tensor: Tensor, name: str = "identity") -> Tensor:
    shape = xlac.xla_shape(tensor, "")
    return xlac.user_computation(op, [tensor], _identity(name, shape["type"], shape["sizes"]))[0]


def marker_of(digest: str, device: torch.device) -> Tensor:
    """Returns a tensor that puts `digest` in the hash of the graph that computes it."""
    return through("xla::wiring", torch.zeros((), device=device), f"wiring_{digest}")


@dataclasses.dataclass
class _History:
    """The reads of the graphs that have one hash."""

    first_digest: str = ""
    reads: int = 0
    nodes: int = 0
    is_shared: bool = False

    def is_trusted(self) -> bool:
        return not self.is_shared and self.reads >= _TRUSTED_READS and self.nodes >= _TRUSTED_NODES


@functools.lru_cache(maxsize=4096)  # It outlasts torch_xla's 2,048 programs.
def _history(graph_hash: bytes) -> _History:
    return _History()


def run_if_mistakable(tensors: Sequence[Tensor]) -> None:
    """Computes tensors that are about to be read, if stock would run another graph for them.

    `x / r` and `y / r` have one hash when `r` is `x + y`. The first keeps stock's graph.
    """
    if not (pending := xlac.pending(tensors)):
        return
    history = _history(xlac.graph_hash(pending))
    if history.is_trusted():
        return
    text = xlac.ir_text(pending)
    digest = hashlib.sha256("".join(_OPERANDS.findall(text)).encode()).hexdigest()[:32]
    history.first_digest = history.first_digest or digest
    history.reads += 1
    history.nodes += text.count(" = ")
    if digest != history.first_digest:
        history.is_shared = True
        xlac.run_together([*pending, marker_of(digest, pending[0].device)], wait=True)
