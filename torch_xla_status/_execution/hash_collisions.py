"""Keeps stock's compile cache from running one graph's program for another.

Note [Hash collisions]
Stock's hash of a graph leaves out which node feeds which:
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L694
With `r = x + y`, the graphs of `x / r` and `y / r` have one hash, so the second would run the
program of the first, with no error.

Before each run we walk the graph (csrc/graph/graph.h) for a *key*, which is equal where stock's
hash is, and a *digest*, which also covers the wiring. The first digest to come with a key keeps
stock's graph. Any other gets a *salt*: its last root passes through an identity node that is named
after the digest. That changes the hash, and neither the results nor the donated buffers.
"""

import os

from . import graphs
from .graphs import Graph

# The table never forgets a key, since stock may keep its program for ever. Once the table is full,
# every new graph that can collide is salted.
_MOST_KEYS = 1 << 16
_first_digests: dict[bytes, bytes] = {}
_has_persistent_cache = False


def _needs_a_salt(graph: Graph) -> bool:
    global _has_persistent_cache
    ir = graph.ir
    # Other processes fill a persistent cache in an order of their own, so no graph counts as first.
    _has_persistent_cache |= bool(os.environ.get("XLA_PERSISTENT_CACHE_PATH"))
    is_full = len(_first_digests) >= _MOST_KEYS and ir.key not in _first_digests
    if _has_persistent_cache or is_full:
        return ir.may_collide
    return _first_digests.setdefault(ir.key, ir.digest) != ir.digest


def salt_if_hash_collides(graph: Graph) -> None:
    """Gives the graph a hash of its own, if another graph has had its hash."""
    graph.is_salted = _needs_a_salt(graph)
    if graph.is_salted and (name := graph.ir.digest.hex()) not in graph.ir.salt:
        graphs.wrap_in_identity(graph.roots[-1], "xla::hash_salt", graph.roots[-1], f"salt_{name}")
