"""What profile() has found."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ..._errors import StatusCode, python_error
from ..observing.tables import any_layer, short_place, size_text, table
from . import labels, page, shardings
from .labels import Label
from .memory import ACTIVATIONS, INPUTS, SCRATCH, UNUSED, Usage, peak_of, timeline_of, usage_of
from .page import Section
from .program import Program
from .trace import Trace

_KINDS = (labels.WEIGHTS, labels.STATE, labels.GRADIENTS, ACTIVATIONS, SCRATCH, INPUTS, UNUSED)
_PRINTED_ROWS, _SHOWN_ROWS = 10, 50
_LEAST = 1e-3  # Of the peak, for a row of its own.


@dataclasses.dataclass(frozen=True)
class _Placed:
    op: str
    file: str
    line: int
    module: str
    library_file: str
    library_line: int
    phase: str


@dataclasses.dataclass(frozen=True)
class Memory(_Placed):
    """Something that is alive at the peak. An input stands at the op that first reads it."""

    kind: str
    bytes: int


@dataclasses.dataclass(frozen=True)
class Time(_Placed):
    """The device's time for one op. A backward op stands at its forward."""

    seconds: float


class Profile:
    """The report of profile(). Print it for tables.

    Attributes:
        graphs: How many graphs were run, or compiled.
        limit: The bytes that the step must fit in, if they are known.
    """

    def __init__(self, has_run: bool, limit: int | None) -> None:
        self.graphs, self.limit = 0, limit
        self._has_run, self._platform = has_run, ""
        self._trace: Trace | None = None
        self._is_cut_short = False
        self._refusal = ""  # Why a graph had too little memory.
        # The tag and the estimate of that graph, or else of the last one.
        self._tag, self._estimate = "", Usage(0, collections.Counter())
        self._devices = 1  # Under SPMD, those of the mesh.

    @functools.cached_property
    def _measured(self) -> tuple[Program | None, list[Time]]:
        """The largest program, unless the compiler has refused one, and the times."""
        if self._trace is None:
            detail = "expected the block to have ended before its report is read."
            raise python_error("profile", detail, StatusCode.FAILED_PRECONDITION)
        largest = max(self._trace.programs.values(), key=peak_of, default=None)
        if self.graphs and not (largest or self._refusal):
            detail = "expected XLA's profiler to list the block's programs, got none."
            raise python_error("profile", detail, StatusCode.UNAVAILABLE)
        trace, self._trace = self._trace, Trace()  # It holds every program of the process.
        times = [Time(*label[:-1], amount) for label, amount in trace.seconds().most_common()]
        return None if self._refusal and not trace.has(self._tag) else largest, times

    @functools.cached_property
    def _usage(self) -> Usage:
        return usage_of(program) if (program := self._measured[0]) else self._estimate

    def _listed(self, find: Callable[[Program], Iterable[tuple[Label, int]]]) -> list[Memory]:
        found = find(program) if (program := self._measured[0]) else ()
        return sorted((Memory(*label, size) for label, size in found), key=lambda each: -each.bytes)

    @property
    def peak_bytes(self) -> int:
        """The memory that the block's largest graph needs on each device."""
        return self._usage.peak

    @functools.cached_property
    def memory(self) -> list[Memory]:
        """What the peak is made of, largest first."""
        return [Memory(*label, size) for label, size in self._usage.alive.most_common()]

    @functools.cached_property
    def replicated(self) -> list[Memory]:
        """Under SPMD, the inputs of that graph which every device holds whole, largest first."""
        return self._listed(shardings.replicated_inputs)

    @functools.cached_property
    def collectives(self) -> list[Memory]:
        """That graph's collectives, with the bytes of their results, largest first."""
        return self._listed(shardings.collectives)

    @property
    def time(self) -> list[Time]:
        """Where the device's time went over the whole block, longest first."""
        return self._measured[1]

    @property
    def fits(self) -> bool | None:
        """None if no limit is known, or the block had no graph."""
        if self._refusal:
            return False
        return None if self.limit is None or not self.graphs else self.peak_bytes <= self.limit

    def _verdict(self) -> list[str]:
        if self._refusal:
            return [f"It does not fit: {self._refusal}"]
        if self.limit is None or self.fits is None:
            return []
        gap, limit = size_text(abs(self.limit - self.peak_bytes)), size_text(self.limit)
        if self.fits:
            return [f"It fits in {limit}, with {gap} to spare."]
        return [f"It does not fit in {limit}: it needs {gap} more."]

    def _sections(self, most_rows: int) -> list[Section]:
        if self._trace is None:
            return [Section(["The profile is filled in when its block ends."])]
        graphs = f"{self.graphs} graph{'s' * (self.graphs != 1)}"
        opening = [f"{'Ran' if self._has_run else 'Compiled, and did not run,'} {graphs}."]
        if self._is_cut_short:
            opening.append("The block's later graphs were not profiled.")
        if self._measured[0]:
            each = f" on each of {self._devices} devices" * (self._devices > 1)
            opening.append(f"The peak is {size_text(self.peak_bytes)}{each}.")
        sections = [Section([" ".join(opening), *self._verdict()])]
        if not self._measured[0]:
            sections += _sizes(
                "The largest, before the compiler has fused or sharded them:",
                self.memory,
                most_rows,
            )
        elif self.memory:
            sections += self._memory_sections(most_rows)
            large = [each for each in self.replicated if each.bytes >= _LEAST * self.peak_bytes]
            sections += _sizes("Replicated on every device:", large, most_rows)
            sections += _sizes(
                "Collectives, by the size of their results:", self.collectives, most_rows
            )
        if self.time:
            sections.append(self._time_section(most_rows))
        caveat = f"These are the {self._platform} compiler's figures. Another device's will differ."
        return [*sections, Section([caveat])] if self._platform else sections

    def _memory_sections(self, most_rows: int) -> list[Section]:
        def cells(size: float) -> list[str]:
            return [size_text(size), f"{size / self.peak_bytes:.0%}"]

        totals = _totals(((each.kind, each.bytes) for each in self.memory), _KINDS)
        kinds = [[kind, *cells(size)] for kind, size in totals.items()]
        used = ((each, each.kind, each.bytes) for each in self.memory if each.kind != UNUSED)
        gathered = _gathered(used)
        rows = [[*cells(size), *rest] for size, *rest in gathered]
        shown = min(most_rows, sum(size >= _LEAST * self.peak_bytes for size, *_ in gathered))
        heading = ["size", "share", "kind", "op", "where"]
        return [
            Section([], [["kind", "size", "share"], *kinds]),
            Section(["Alive at the peak:"], [heading, *rows], shown),
        ]

    def _time_section(self, most_rows: int) -> Section:
        totals = _totals(((each.phase, each.seconds) for each in self.time), labels.PHASES)
        total = sum(totals.values())
        parts = ", ".join(f"{phase} {_time_text(seconds)}" for phase, seconds in totals.items())
        gathered = _gathered((each, each.phase, each.seconds) for each in self.time)
        rows = [[_time_text(s), f"{s / total:.0%}", *rest] for s, *rest in gathered]
        heading = ["time", "share", "phase", "op", "where"]
        opening = f"The device took {_time_text(total)}: {parts}."
        return Section([opening], [heading, *rows], most_rows)

    def __str__(self) -> str:
        lines = []
        for text, rows, shown in self._sections(_PRINTED_ROWS):
            lines += [*text, *(table(rows[: shown + 1]) if rows else [])]
            if (more := len(rows) - 1 - shown) > 0:
                lines.append(f"  and {more} more")
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        program = self._measured[0] if self._trace else None
        timeline = timeline_of(program, self._usage) if program else []
        return page.fragment(self._sections(_SHOWN_ROWS), timeline, self.limit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report as one HTML file, with a drawing of memory over the step."""
        html = page.document(self._repr_html_())
        Path(path).write_text(html, encoding="utf-8", errors="backslashreplace")


def _sizes(title: str, entries: list[Memory], shown: int) -> list[Section]:
    gathered = _gathered((each, each.kind, each.bytes) for each in entries)
    rows = [[size_text(size), *rest] for size, *rest in gathered]
    return [Section([title], [["size", "kind", "op", "where"], *rows], shown)] if rows else []


def _time_text(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.2f} ms"


def _totals(amounts: Iterable[tuple[str, float]], order: Sequence[str]) -> Mapping[str, float]:
    totals = dict.fromkeys(order, 0.0)
    for name, amount in amounts:
        totals[name] += amount
    return {name: total for name, total in totals.items() if total}


def _gathered(entries: Iterable[tuple[_Placed, str, float]]) -> list[tuple[float, str, str, str]]:
    """Adds up numbered layers. Returns each amount, its kind, its op and its place."""
    groups = collections.defaultdict(list)
    for each, kind, amount in entries:
        lines = each.file, each.line, each.library_file, each.library_line
        groups[kind, each.op, lines, any_layer(each.module)].append((each.module, amount))
    rows = []
    for (kind, op, (file, line, library, number), layers), group in groups.items():
        modules = {module for module, _ in group}
        module = f"{layers} (x{len(modules)})" if len(modules) > 1 else modules.pop()
        where = short_place(file, line, module, library, number)
        rows.append((sum(amount for _, amount in group), kind, op, where))
    return sorted(rows, key=lambda row: -row[0])
