"""What a compiled program holds at its peak, from its buffer assignment."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import protos
from .labels import BACKWARD, GRADIENTS, OPTIMIZER, STATE, WEIGHTS, Label, decoded
from .program import Program

ACTIVATIONS, SCRATCH, INPUTS, UNUSED = "activations", "optimizer scratch", "other inputs", "unused"


class Usage(NamedTuple):
    peak: int
    alive: collections.Counter[Label]  # Bytes, by labels that all say what they hold.
    timeline: list[int]  # The bytes in use, after each change.


def _allocations(program: Program) -> list[Any]:
    """Other colours are an accelerator's small memories."""
    return [a for a in program.assignment.allocations if not a.is_thread_local and a.color == 0]


def peak_of(program: Program) -> int:
    return sum(allocation.size for allocation in _allocations(program))


def _heap(allocation: Any, events: Iterable[Any]) -> tuple[list[int], list[Any]]:
    """Returns the bytes in use after each event, and the buffers when those are the most."""
    places = {each.buffer_id: each for each in allocation.assigned}
    events = [event for event in events if event.buffer_id in places]

    def replay(count: int) -> tuple[list[int], list[Any]]:
        # Buffers that share their memory, as the two sides of an update do, have one offset.
        sharers: dict[int, dict[int, Any]] = collections.defaultdict(dict)
        totals = [0]
        for event in events[:count]:
            place = places[event.buffer_id]
            here = sharers[place.offset]
            before = max((each.size for each in here.values()), default=0)
            if event.kind == protos.FREE:
                here.pop(event.buffer_id, None)
            else:
                here[event.buffer_id] = place
            totals.append(totals[-1] - before + max((p.size for p in here.values()), default=0))
        return totals, [max(h.values(), key=lambda p: p.size) for h in sharers.values() if h]

    totals, _ = replay(len(events))
    return totals, replay(totals.index(max(totals)))[1]


class _Reader:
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
    reader, alive = _Reader(program), collections.Counter[Label]()
    allocations, heaps = _allocations(program), []
    for label, size in reader.of_results([each for each in allocations if each.is_result]):
        alive[label] += size
    traces = {t.events[0].buffer_id: t.events for t in program.assignment.traces if t.events}
    for allocation in allocations:
        own = [traces[each.buffer_id] for each in allocation.assigned if each.buffer_id in traces]
        if allocation.is_parameter:
            alive[reader.of_input(allocation)] += allocation.size
        elif own and not allocation.is_result:
            totals, places = _heap(allocation, max(own, key=len))
            heaps.append(totals)
            for place in places:
                alive[reader.of_buffer(place.buffer_id)] += place.size
            alive[Label(holds=UNUSED)] += allocation.size - max(totals)
        elif not allocation.is_result:
            alive[reader.of_last_in(allocation)] += allocation.size
    longest = max(heaps, key=max, default=[0, 0])
    base = peak_of(program) - alive[Label(holds=UNUSED)] - max(longest)
    return Usage(peak_of(program), +alive, [base + total for total in longest])
