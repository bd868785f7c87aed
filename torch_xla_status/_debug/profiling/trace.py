"""The programs in the profiler's output, and the time of their instructions."""

import collections
import functools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from . import protos
from .labels import Label
from .program import CALLERS, Program

_DEVICE_OPS = "XLA Ops"  # The line on which an accelerator lists its instructions.


class _Span(NamedTuple):
    program: int
    name: str
    start: int
    end: int


class Trace:
    """It is read when it is first asked for something, which is no longer the step's time."""

    def __init__(self, serialized: bytes = b"", tags: Collection[str] = ()) -> None:
        self._serialized, self._tags = serialized, tags

    @functools.cached_property
    def _planes(self) -> Any:
        return protos.Space.FromString(self._serialized).planes

    @functools.cached_property
    def _spans(self) -> list[_Span]:
        return [span for plane in self._planes for span in _spans(plane)]

    @functools.cached_property
    def programs(self) -> dict[int, Program]:
        """Those that ran, and those with one of the tags."""
        ran, found = {span.program for span in self._spans}, {}
        for plane in (each for each in self._planes if each.name == "/host:metadata"):
            for entry in plane.event_kinds:
                number = entry.key % 2**64
                for data in filter(None, (stat.data for stat in entry.value.stats)):
                    if number in ran or any(tag.encode() in data for tag in self._tags):
                        found[number] = Program(data)
        return found

    def has(self, tag: str) -> bool:
        """Whether the graph with this tag has been compiled."""
        return tag.encode() in self._serialized

    def seconds(self) -> collections.Counter[Label]:
        """Instructions that run at once share that time, so the total is the device's."""
        ends = []
        for number, span in enumerate(self._spans):
            program = self.programs.get(span.program)
            instruction = program.by_name.get(span.name) if program else None
            if instruction and span.end > span.start and instruction.opcode not in CALLERS:
                ends += [(span.start, number), (span.end, number)]
        by_name, running, last = collections.Counter[tuple[int, str]](), set[int](), 0
        for moment, number in sorted(ends):
            for each in running:
                by_name[self._spans[each][:2]] += (moment - last) // len(running)
            running ^= {number}
            last = moment
        seconds: Any = collections.Counter()
        for (number, name), picoseconds in by_name.items():
            program = self.programs[number]
            seconds[program.worker(program.by_name[name]) or Label()] += picoseconds / 1e12
        return +seconds


def _spans(plane: Any) -> Iterator[_Span]:
    kinds = {entry.key: entry.value for entry in plane.event_kinds}
    stat_names = {entry.key: entry.value.name for entry in plane.stat_kinds}

    def numbers(stats: Any) -> dict[str, int]:
        return {stat_names[s.kind]: (s.unsigned or s.signed) % 2**64 for s in stats}

    started, finished = [], dict[int | None, int]()
    for line in plane.lines:
        for event in line.events:
            kind, stats = kinds[event.kind], numbers(event.stats)
            start = 1000 * line.timestamp_ns + event.offset_ps
            if line.name == _DEVICE_OPS:
                stats |= numbers(kind.stats)
            if "program_id" in stats and ("hlo_op" in stats or line.name == _DEVICE_OPS):
                name, end = kind.display_name or kind.name, start + event.duration_ps
                started.append((_Span(stats["program_id"], name, start, end), stats.get("_p")))
            elif "_c" in stats and kind.name.startswith("end: "):
                finished[stats["_c"]] = start
    # The CPU device hands an instruction to its threads, and marks its end apart.
    return (span._replace(end=finished.get(link, span.end)) for span, link in started)
