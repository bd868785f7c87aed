"""A graph's identity. Stock's hash leaves out which node feeds which, so two may share one."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence

import torch
import torch_xla
from torch import Tensor

from . import xlac
from .emit import through
from .recent import Recent

_WIRES = re.compile(r"\((?:%[\d.]+(?:, )?)*\)|ROOT=\d+")
_COLLECTIVE = re.compile(
    r"xla::(cross_replica_sum|all_gather|all_to_all|reduce_scatter|collective_permute|send|recv)"
)
# A hash is trusted once its reads have agreed this many times, and on this many nodes in all, which
# take about as long to print as a small graph takes to compile.
_TRUSTED_READS = 3
_TRUSTED_NODES = 500


def digest_of(ir_text: str) -> str:
    """Stands for what the hash leaves out. Ranks agree on it."""
    return hashlib.sha256("".join(_WIRES.findall(ir_text)).encode()).hexdigest()[:32]


def marker_of(digest: str, device: torch.device) -> Tensor:
    """Returns a tensor that puts `digest` in the hash of the graph that computes it."""
    return through("xla::wiring", torch.zeros((), device=device), f"wiring_{digest}")


@dataclasses.dataclass
class _Facts:
    """What is known of the graphs that have one hash. Printing one is slow."""

    communicates: bool | None = None
    first_digest: str = ""
    reads: int = 0
    nodes: int = 0
    is_shared: bool = False

    def is_trusted(self) -> bool:
        return not self.is_shared and self.reads >= _TRUSTED_READS and self.nodes >= _TRUSTED_NODES


_facts = Recent(_Facts, 4096)  # It outlasts torch_xla's 2,048 programs.


def communicates(tensors: Sequence[Tensor]) -> bool:
    """Whether computing the tensors needs other ranks to take part."""
    if not (tensors := xlac.pending(tensors)):
        return False
    if torch_xla.runtime.is_spmd() and torch_xla.runtime.process_count() > 1:
        return True
    facts = _facts[xlac.graph_hash(tensors)]
    if facts.communicates is None:
        facts.communicates = bool(_COLLECTIVE.search(xlac.ir_text(tensors)))
    return facts.communicates


def run_if_mistakable(tensors: Sequence[Tensor]) -> None:
    """Computes tensors that are about to be read, if stock would run another graph for them.

    `x / r` and `y / r` have one hash when `r` is `x + y`. The first keeps stock's graph.
    """
    if not (pending := xlac.pending(tensors)):
        return
    facts = _facts[xlac.graph_hash(pending)]
    if facts.is_trusted():
        return
    text = xlac.ir_text(pending)
    digest = digest_of(text)
    facts.first_digest = facts.first_digest or digest
    facts.reads += 1
    facts.nodes += text.count(" = ")
    if digest != facts.first_digest:
        facts.is_shared = True
        xlac.run_together([*pending, marker_of(digest, pending[0].device)], wait=True)
