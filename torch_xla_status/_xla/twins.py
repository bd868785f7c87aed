"""Tells apart graphs that stock's hash takes for one, since it leaves out which node feeds which.

`x / r` and `y / r` are such twins when `r` is `x + y`. The first of them keeps stock's graph.
A later one gets a mark: its last root passes through a node that is named for its wiring.
"""

import os

import torch
from torch import Tensor

from . import graphs
from .graphs import Graph

# It never forgets, since stock may keep a program for ever. Once it is full, new graphs are marked.
_MOST_KEYS = 1 << 16
_first_digests: dict[bytes, bytes] = {}
_has_persistent_cache = False


def _needs_a_mark(graph: Graph) -> bool:
    global _has_persistent_cache
    nodes = graph.nodes
    # Other processes fill that cache, in an order of their own. Once in use, it stays so.
    _has_persistent_cache |= bool(os.environ.get("XLA_PERSISTENT_CACHE_PATH"))
    is_full = len(_first_digests) >= _MOST_KEYS and nodes.key not in _first_digests
    if _has_persistent_cache or is_full:
        return nodes.may_have_twins
    return _first_digests.setdefault(nodes.key, nodes.digest) != nodes.digest


def told_apart(device: torch.device, tensors: list[Tensor] | None) -> Graph | None:
    """Returns the graph of the tensors, or of a sync for None, with a hash of its own."""
    if tensors is not None and not graphs.roots_among(tensors):
        return None  # The commonest read needs no lock.
    with graphs.undisturbed(device):
        roots = graphs.roots_of(device, tensors)
        if not roots or not (graph := Graph(roots)).roots:
            return None
        if _needs_a_mark(graph) and (name := graph.nodes.digest.hex()) not in graph.nodes.mark:
            graphs.rewire(graph.roots[-1], "xla::wiring", graph.roots[-1], f"wiring_{name}")
        return graph
