"""Decides each program, by CPU first and then by stock, and shrinks one that fails."""

import dataclasses
import re
import traceback

from . import generator, oracle
from .program import execute, namespace, on_each_rank, replaced, source, walk
from .results import difference, results_of
from .rules import is_allowed
from .sides import Died, Side

MATCH = "match"
WORSE = "worse than stock"  # Stock gives CPU's results. We give others, raise, crash or hang.
SILENT = "silently unlike CPU"  # We give others with no error, and stock fails in some way too.
REFUSED = "refused"  # We raise, crash or hang, and stock fails in some way too.
ASKED_FOR_STOCK = "as on stock under disabled()"  # It matches once those blocks are opened.
# xla has no memory formats, so two tensors may share elements where CPU's do not, or the reverse.
CHANNELS_LAST = "as on stock with channels_last"  # Both differ, and match once that is taken out.


@dataclasses.dataclass(frozen=True)
class Fault:
    kind: str  # `differs`, `crash`, `hang`, or the name of an exception.
    detail: str = ""

    def __str__(self):
        return f"{self.kind}: {self.detail}".removesuffix(": ")


@dataclasses.dataclass(frozen=True)
class Finding:
    verdict: str
    program: tuple
    ours: Fault | None = None
    stock: Fault | None = None

    def __str__(self):
        return f"{source(self.program)}# ours: {self.ours}\n# stock: {self.stock or MATCH}"


def _draw(prelude, key, only):
    return generator.draw(key, only)


def _expect(prelude, program):
    return oracle.expected_results(program)


def fault_of(prelude, program, expected):
    faults = on_each_rank(prelude, program, lambda: _fault_on_a_rank(prelude, program, expected))
    return next(filter(None, faults), None)


def _fault_on_a_rank(prelude, program, expected):
    try:
        names = execute(program, namespace(prelude))
        prelude.finish()
        found = difference(expected, results_of(names))
    except (Exception, KeyboardInterrupt) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}" for frame in frames if frame.filename == "program.py"]
        message = " ".join(str(error).split())[:240]
        return Fault(type(error).__name__, f"{[*lines, 'the end'][0]}: {message}")
    return Fault("differs", found) if found else None


def _without_disabled(program):
    while block := next((s for s in walk(program) if s.text == "with disabled():"), None):
        program = replaced(program, block, block.body)
    return program


def _without_channels_last(program):
    while found := next((s for s in walk(program) if "channels_last" in s.text), None):
        text = re.sub(r"\w+\(memory_format=torch.channels_last\)", "clone()", found.text)
        program = replaced(program, found, (dataclasses.replace(found, text=text),))
    return program


class Judge:
    def __init__(self):
        self._cpu, self._ours, self._stock = Side("cpu"), Side("ours"), Side("stock")

    def draw(self, key, only=None):
        return self._cpu.call(_draw, key, only)

    def decide(self, program, expected):
        if not (ours := self._fault(self._ours, program, expected)):
            return Finding(MATCH, program)
        if not (stock := self._fault(self._stock, program, expected)):
            return Finding(WORSE, program, ours)
        opened = _without_disabled(program)
        if opened != program and not self._fault(self._ours, opened, expected):
            return Finding(ASKED_FOR_STOCK, program, ours, stock)
        plain = _without_channels_last(opened)
        if ours.kind == "differs" and plain != opened and self._matches(plain):
            return Finding(CHANNELS_LAST, program, ours, stock)
        return Finding(SILENT if ours.kind == "differs" else REFUSED, program, ours, stock)

    def _matches(self, program):
        expected = self._cpu.call(_expect, program)
        return bool(expected) and not self._fault(self._ours, program, expected)

    def shrink(self, finding):
        """Deletes statements and opens blocks, from the last, while the verdict stays.

        It may also turn to `WORSE`, which any fault of stock's elsewhere in a program hides.
        """
        for place in reversed(range(len(list(walk(finding.program))))):
            for opens in (False, True):
                statement = next(iter(list(walk(finding.program))[place:]), None)
                if statement is None or (opens and not statement.body):
                    break
                smaller = replaced(finding.program, statement, statement.body if opens else ())
                if better := self._if_as_bad(smaller, finding):
                    finding = better
                    break
        return finding

    def _if_as_bad(self, program, finding):
        if not is_allowed(program) or not (expected := self._cpu.call(_expect, program)):
            return None
        new = self.decide(program, expected)
        if new.verdict == finding.verdict:
            return new if new.ours.kind == finding.ours.kind else None
        return new if new.verdict == WORSE else None

    @staticmethod
    def _fault(side, program, expected):
        try:
            return side.call(fault_of, program, expected)
        except Died as death:
            return Fault(str(death))
