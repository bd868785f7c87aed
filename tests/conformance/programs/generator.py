"""Draws programs that CPU runs, one statement at a time."""

import contextlib
import random
import re

from .operands import OPERANDS, candidates
from .oracle import expected_results, other_choices, rehearsal_namespace
from .program import Statement, execute
from .rules import is_allowed
from .templates import KINDS

_CHOICE = re.compile(r"\{([^{}]*)\}")
_PLACE = re.compile(r"\$([a-z]+)(\d?)")
_IN_EVERY_PROGRAM = ["views", "writes", "syncs"]
_TRIES = 6


class Draft:
    """A program so far, and the variables that it leaves on CPU."""

    def __init__(self, key):
        self.rng, self.program = random.Random(key), ()
        self._names, self._count, self._settled = rehearsal_namespace(), 0, 0

    def open_with(self, template):
        self.add(template)
        self._settled = len(self.program)  # No block may take it in.

    def add(self, template):
        """Adds a form of the template that CPU accepts, if it finds one, after its operands."""
        for _ in range(_TRIES):
            text = self._filled(template)
            if text and (self._enclose(text) if text.endswith(":") else self._append(text)):
                return True
        return False

    def _filled(self, template):
        while _CHOICE.search(template):
            template = _CHOICE.sub(lambda found: self.rng.choice(found[1].split("|")), template)
        texts, previous = {}, "None"
        for name, digit in dict.fromkeys(_PLACE.findall(template)):
            if name not in OPERANDS:
                texts[name + digit] = str(self._number(name))
                continue
            # Making an operand may run the program anew, so `previous` is looked up each time.
            for is_made in (False, True):
                fitting = candidates(OPERANDS[name], self._names, eval(previous, self._names))
                if fitting or is_made or not self.add(OPERANDS[name].maker):
                    break
            if not fitting:
                return None
            # Later variables are likelier, so that statements build on each other.
            weights = [place**2 for place in range(1, len(fitting) + 1)]
            (texts[name + digit],) = self.rng.choices(list(fitting), weights)
            previous = texts[name + digit]
        return _PLACE.sub(lambda found: texts[found[1] + found[2]], template)

    def _number(self, name):
        if name == "n":
            self._count += 1
            return self._count
        return self.rng.randrange(100) if name == "seed" else round(1000 ** self.rng.random())

    def _append(self, text):
        statement = Statement(text)
        return self._accept((*self.program, statement), [statement], self._names)

    def _enclose(self, header):
        start = max(self._settled, len(self.program) - self.rng.randint(1, 5))
        if start == len(self.program):
            return False
        program = (*self.program[:start], Statement(header, self.program[start:]))
        return self._accept(program, program, rehearsal_namespace())

    def _accept(self, program, statements, names):
        if not is_allowed(program):
            return False
        with contextlib.suppress(Exception), other_choices():
            self._names, self.program = execute(statements, names), program
            return True
        if names is self._names:  # The statement may have done a part of its work.
            with other_choices():
                self._names = execute(self.program, rehearsal_namespace())
        return False


def _draw_once(key, only):
    """A few kinds to a program. With all of them, stock would run none, and none be worse."""
    draft = Draft(key)
    rng = draft.rng
    drawn = rng.choices(list(KINDS), [kind.weight for kind in KINDS.values()], k=3)
    kinds = [only, only, drawn[0]] if only else drawn
    if openings := [each for name in kinds for each in KINDS[name].openings]:
        needy = [name for name in kinds if name in ("spmd", "replicas")]  # They need theirs.
        draft.open_with(rng.choice(KINDS[needy[0]].openings if needy else openings))
    for _ in range(rng.randint(6, 14)):
        kind = rng.choice(_IN_EVERY_PROGRAM + 2 * kinds)
        draft.add(rng.choice(KINDS[kind].templates))
    return draft.program


def draw(key, only=None):
    """Returns a program that has a single answer on CPU, and that answer."""
    for attempt in range(100):
        program = _draw_once(f"{key} {attempt}", only)
        if expected := expected_results(program):
            return program, expected
    raise RuntimeError(f"no program for {key} has an answer on CPU")
