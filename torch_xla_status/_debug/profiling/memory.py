"""What a compiled program holds at its peak, from its buffer assignment."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import protos
from .labels import BACKWARD, GRADIENTS, OPTIMIZER, STATE, WEIGHTS, Label, decoded
from .program import Program

ACTIVATIONS, SCRATCH, INPUTS, UNUSED = "activations", "optimizer scratch", "other inputs", "unused"


class Usage(NamedTuple):
    peak: int
    alive: collections.Counter[Label]  # Bytes, by labels that all say what they hold.


def _allocations(program: Program) -> list[Any]:
    """Other colours are an accelerator's small memories."""
    return [a for a in program.assignment.allocations if not a.is_thread_local and a.color == 0]


def peak_of(program: Program) -> int:
    return sum(allocation.size for allocation in _allocations(program))


def _changes(allocation: Any, events: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yields, for each event of a heap, the buffers at its offset before it and after it."""
    places = {each.buffer_id: each for each in allocation.assigned}
    # Buffers that share their memory, as the two sides of an update do, have one offset.
    sharers: dict[int, dict[int, Any]] = collections.defaultdict(dict)
    for event in events:
        if place := places.get(event.buffer_id):
            here = sharers[place.offset]
            before = max(here.values(), key=_size, default=None)
            if event.kind == protos.FREE:
                here.pop(event.buffer_id, None)
            else:
                here[event.buffer_id] = place
            yield before, max(here.values(), key=_size, default=None)


def _size(place: Any) -> int:
    return place.size if place else 0


def _at_the_peak(changes: list[tuple[Any, Any]]) -> list[Any]:
    totals = list(
        itertools.accumulate((_size(new) - _size(old) for old, new in changes), initial=0)
    )
    holders = {
        (old or new).offset: new for old, new in changes[: totals.index(max(totals))] if old or new
    }
    return list(filter(None, holders.values()))


def _heaps(program: Program) -> Iterator[tuple[Any, list[tuple[Any, Any]]]]:
    """Yields each allocation that holds no input and no result, with its changes, if it has any."""
    traces = {t.events[0].buffer_id: t.events for t in program.assignment.traces if t.events}
    for allocation in _allocations(program):
        if not (allocation.is_parameter or allocation.is_result):
            own = [
                traces[each.buffer_id] for each in allocation.assigned if each.buffer_id in traces
            ]
            yield allocation, list(_changes(allocation, max(own, key=len, default=())))


class Reader:
    def __init__(self, program: Program) -> None:
        self._program, self._results = program, program.results()
        self._makers = {
            buffer.id: program.instructions[buffer.defined_at.instruction_id]
            for buffer in program.assignment.buffers
        }
        inputs = ((decoded(i.metadata.op_name), i) for i in self._makers.values())
        self._weight_shapes = {
            (label.module, _sizes(i)) for label, i in inputs if label and label.holds == WEIGHTS
        }

    def of_input(self, allocation: Any) -> Label:
        makers = [self._makers[each.buffer_id] for each in allocation.assigned]
        parameter = next((each for each in makers if each.opcode == "parameter"), makers[0])
        reader = self._program.first_reader(parameter) or Label()
        own = decoded(parameter.metadata.op_name)
        if own and own.holds:
            return reader._replace(holds=own.holds, module=own.module or reader.module)
        return reader._replace(holds=INPUTS)

    def of_buffer(self, buffer_id: int, is_result: bool = False) -> Label:
        instruction = self._makers[buffer_id]
        label = self._program.maker(instruction) or Label()
        if label.phase == OPTIMIZER:
            return label._replace(holds=STATE if is_result else SCRATCH)
        is_gradient = (label.module, _sizes(instruction)) in self._weight_shapes
        return label._replace(
            holds=GRADIENTS if label.phase == BACKWARD and is_gradient else ACTIVATIONS
        )

    def of_last_in(self, allocation: Any) -> Label:
        """A result's memory serves others until the result is made, and is held all along."""

        def rank(place: Any) -> tuple[bool, int]:
            return self._makers[place.buffer_id].id in self._results, place.size

        return self.of_buffer(max(allocation.assigned, key=rank).buffer_id, allocation.is_result)

    def of_results(self, allocations: list[Any]) -> Iterator[tuple[Label, int]]:
        """Yields the results that need memory of their own.

        An input's memory goes to any result of its size. We count it as its own update's.
        """
        by_size = collections.defaultdict(list)
        for allocation in allocations:
            by_size[allocation.size].append(allocation)
        for size, alike in by_size.items():
            new_first = sorted(map(self.of_last_in, alike), key=lambda each: each.holds == STATE)
            count = sum(not allocation.is_parameter for allocation in alike)
            yield from ((label, size) for label in new_first[:count])


def _sizes(instruction: Any) -> tuple[int, ...]:
    """The compiler may have transposed it."""
    return tuple(sorted(size for size in instruction.shape.sizes if size != 1))


def usage_of(program: Program) -> Usage:
    reader, alive = Reader(program), collections.Counter[Label]()
    allocations = _allocations(program)
    for label, size in reader.of_results([each for each in allocations if each.is_result]):
        alive[label] += size
    for allocation in allocations:
        if allocation.is_parameter:
            alive[reader.of_input(allocation)] += allocation.size
    for allocation, changes in _heaps(program):
        if not changes:
            alive[reader.of_last_in(allocation)] += allocation.size
            continue
        for place in (places := _at_the_peak(changes)):
            alive[reader.of_buffer(place.buffer_id)] += place.size
        alive[Label(holds=UNUSED)] += allocation.size - sum(map(_size, places))
    return Usage(peak_of(program), +alive)


def timeline_of(program: Program, usage: Usage) -> list[dict[str, int]]:
    """Returns the bytes of each kind that are in use, after each change of the largest heap."""
    reader, in_use = Reader(program), collections.Counter[str]()
    kind_of = functools.cache(lambda buffer_id: reader.of_buffer(buffer_id).holds)
    for label, size in usage.alive.items():
        in_use[label.holds] += size
    del in_use[UNUSED]
    _, changes = max(_heaps(program), key=lambda heap: heap[0].size, default=(None, []))
    for place in _at_the_peak(changes):
        in_use[kind_of(place.buffer_id)] -= place.size
    timeline = [dict(in_use)]
    for old, new in changes:
        for place, sign in (old, -1), (new, 1):
            if place:
                in_use[kind_of(place.buffer_id)] += sign * place.size
        timeline.append(dict(in_use))
    return timeline
