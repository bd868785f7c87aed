"""A compiled program's instructions, each with the label of the op that it serves."""

import collections
import functools
import math
from collections.abc import Iterator
from typing import Any

from . import protos
from .labels import PHASES, Label, decoded

Instruction = Any

CALLERS = frozenset(["call", "while", "conditional"])  # What they call is timed apart.
# Roughly, what an element costs in a fusion. Any other op costs 1.
_OPS_BY_COST = {
    0: "parameter constant broadcast bitcast reshape iota tuple",
    4: "divide sqrt rsqrt gather scatter reduce-window",
    10: "exponential exponential-minus-one log tanh logistic erf",
    40: "sine cosine tan power atan2 log-plus-one cbrt remainder",
    100: "dot convolution",
}
_COSTS = {op: cost for cost, ops in _OPS_BY_COST.items() for op in ops.split()}
# The compiler makes these anew, and leaves their label on a transpose of their result.
_ORIGINS = {"convolution": "convolution", "dot": "mm"}
_MOST_VISITED = 64


class Program:
    def __init__(self, serialized: bytes) -> None:
        hlo = protos.Hlo.FromString(serialized)
        self.assignment = hlo.assignment
        self.input_shardings = hlo.module.input_shardings
        self.result_sharding = hlo.module.result_sharding
        self._computations = {each.id: each for each in hlo.module.computations}
        self._entry = self._computations[hlo.module.entry_id]
        self.instructions = {i.id: i for c in hlo.module.computations for i in c.instructions}
        self.by_name = {each.name: each for each in self.instructions.values()}

    def results(self) -> set[int]:
        """Returns the instructions that write the program's results."""
        found, waiting = set(), [self._entry.root_id]
        while waiting:
            each = self.instructions[waiting.pop()]
            if each.opcode in ("tuple", "bitcast"):
                waiting += each.operand_ids
            elif each.opcode == "call":
                waiting.append(self._computations[each.called_ids[0]].root_id)
            found.add(each.id)
        return found

    def _is_inlined(self, instruction: Instruction) -> bool:
        return instruction.opcode in ("fusion", "call")

    @functools.cached_property
    def _edges(self) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """Each instruction's readers and its sources, which lead through fusions and calls."""
        readers, sources = collections.defaultdict(list), collections.defaultdict(list)
        for each in self.instructions.values():
            pairs = [(operand, each.id) for operand in each.operand_ids]
            if self._is_inlined(each) or each.opcode == "while":
                body = self._computations[each.called_ids[0]]
                parameters = (i for i in body.instructions if i.opcode == "parameter")
                pairs = [(each.operand_ids[i.parameter_number], i.id) for i in parameters]
                pairs.append((body.root_id, each.id))
            for source, reader in pairs:
                readers[source].append(reader)
                sources[reader].append(source)
        return readers, sources

    def _around(self, start: Instruction, edges: dict[int, list[int]]) -> Iterator[Instruction]:
        """Yields the instructions that the edges lead to, the nearest first."""
        found = [start.id]
        for number in found:
            yield self.instructions[number]
            if len(found) < _MOST_VISITED:
                found += (other for other in edges.get(number, ()) if other not in found)

    def first_reader(self, instruction: Instruction) -> Label | None:
        labels = filter(None, map(_op_label, self._around(instruction, self._edges[0])))
        return min(labels, key=lambda label: PHASES.index(label.phase), default=None)

    def maker(self, instruction: Instruction) -> Label | None:
        """The op whose result it is. A copy that the compiler has added goes with its reader."""
        while self._is_inlined(instruction) and not _op_label(instruction):
            root = self._computations[instruction.called_ids[0]].root_id
            instruction = self.instructions[root]
        if own := _op_label(instruction):
            return own
        readers, sources = (list(self._around(instruction, edges)) for edges in self._edges)
        origin = _ORIGINS.get(instruction.opcode)
        alike = [i for i in readers + sources if origin and origin in _lazy_op(i)]
        return next(filter(None, map(_op_label, alike + readers + sources)), None)

    def worker(self, instruction: Instruction) -> Label | None:
        """The op that does the most work in it."""
        work = collections.Counter[Label]()
        for part in self._parts(instruction):
            if (cost := _COSTS.get(part.opcode, 1)) and (label := _op_label(part)):
                is_reduction = part.opcode == "reduce"
                largest = self.instructions[part.operand_ids[0]] if is_reduction else part
                work[label] += cost * math.prod(largest.shape.sizes)
        return work.most_common(1)[0][0] if work else self.maker(instruction)

    def _parts(self, instruction: Instruction) -> Iterator[Instruction]:
        if not self._is_inlined(instruction):
            yield instruction
            return
        for inner in self._computations[instruction.called_ids[0]].instructions:
            yield from self._parts(inner)


def _lazy_op(instruction: Instruction) -> str:
    return instruction.metadata.op_name.rpartition("/")[2]


def _op_label(instruction: Instruction) -> Label | None:
    label = decoded(instruction.metadata.op_name)
    return label if label and not label.holds else None
