"""Which lines hold the most when a graph runs out of memory.

A TPU refuses such a graph as it compiles, and leaves no program to ask. So this goes by the tape:
each result lives from its op to its last reader.
"""

import collections
import itertools
from collections.abc import Collection, Sequence

from .tables import any_layer, size_text
from .tape import Node, parents

_MOST_LINES = 3
# The compiler reads through these, unless the program keeps their result.
VIEWS = frozenset(
    [
        "alias",
        "as_strided",
        "detach",
        "expand",
        "permute",
        "select",
        "slice",
        "split",
        "split_with_sizes",
        "squeeze",
        "t",
        "transpose",
        "unbind",
        "unsafe_view",
        "unsqueeze",
        "view",
    ]
)


def _alive_at_the_peak(nodes: Sequence[Node], kept: Collection[Node]) -> list[Node]:
    stored = {node for node in nodes if node in kept or node.op not in VIEWS}
    ends = {node: len(nodes) if node in kept else step for step, node in enumerate(nodes)}
    for step, node in reversed(list(enumerate(nodes))):
        for parent in filter(ends.__contains__, parents(node)):
            ends[parent] = max(ends[parent], step if node in stored else ends[node])
    changes = [0.0] * (len(nodes) + 2)
    for step, node in enumerate(nodes):
        if node in stored:
            changes[step] += node.size
            changes[ends[node] + 1] -= node.size
    totals = list(itertools.accumulate(changes))
    peak = totals.index(max(totals))
    return [node for node in nodes[: peak + 1] if node in stored and ends[node] >= peak]


def largest_holders(nodes: Sequence[Node], kept: Collection[Node]) -> list[str]:
    """`nodes` are in program order. Numbered layers share a line."""
    groups = collections.defaultdict(list)
    for node in _alive_at_the_peak(nodes, kept):
        place = node.place
        groups[node.op, place.line, any_layer(place.module), place.backward_of].append(node)
    lines = []
    for group in sorted(groups.values(), key=lambda g: -sum(n.size for n in g))[:_MOST_LINES]:
        first, size = group[0], size_text(sum(node.size for node in group))
        place = first.place
        if any(node.place.module != place.module for node in group):
            place = place._replace(module=any_layer(place.module))
        results = f"{len(group)} results" if len(group) > 1 else "1 result"
        lines.append(f"{size} in {results} of {first.op}() {place}")
    return lines
