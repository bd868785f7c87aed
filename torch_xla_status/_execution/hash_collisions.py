"""Tells apart graphs that stock's hash takes for one, since it leaves out which node feeds which.

`x / r` and `y / r` are such twins when `r` is `x + y`. The first of them keeps stock's graph.
A later one gets a mark: its last root passes through a node that is named for its wiring.
"""

import os

from . import graphs
from .graphs import Graph

# It never forgets, since stock may keep a program for ever. Once it is full, new graphs are marked.
_MOST_KEYS = 1 << 16
_first_digests: dict[bytes, bytes] = {}
_has_persistent_cache = False


def _needs_a_salt(graph: Graph) -> bool:
    global _has_persistent_cache
    nodes = graph.nodes
    # Other processes fill that cache, in an order of their own. Once in use, it stays so.
    _has_persistent_cache |= bool(os.environ.get("XLA_PERSISTENT_CACHE_PATH"))
    is_full = len(_first_digests) >= _MOST_KEYS and nodes.key not in _first_digests
    if _has_persistent_cache or is_full:
        return nodes.may_collide
    return _first_digests.setdefault(nodes.key, nodes.digest) != nodes.digest


def salt_if_hash_collides(graph: Graph) -> None:
    """Gives the graph a hash of its own."""
    graph.is_salted = _needs_a_salt(graph)
    if graph.is_salted and (name := graph.nodes.digest.hex()) not in graph.nodes.salt:
        graphs.wrap_in_identity(graph.roots[-1], "xla::wiring", graph.roots[-1], f"wiring_{name}")
