"""The ops traced since the last sync, so that a failure of their graph can be laid at a line."""

import bisect
import functools
import hashlib
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch_xla.core import xla_builder as xb

from .._errors.classifier import XLA_ERRORS, execution_error
from .._runtime import xlac


class Step(NamedTuple):
    tensor: torch.Tensor
    op: str
    place: Any

    def __str__(self) -> str:
        return f"{self.op}() {self.place}"

    def is_live(self) -> bool:
        """Whether anything but this step, and the call below, refers to the tensor."""
        shared = self.tensor._use_count() > 1  # type: ignore[attr-defined]
        return shared or sys.getrefcount(self.tensor) > 2


class Trail:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._numbers: dict[int, int] = {}  # Of tensors by address, in order of appearance.
        self._outsiders: list[torch.Tensor] = []  # Held so that their addresses are not reused.
        self._wiring = 0
        self.largest = ""  # The likeliest cause if the last graph runs out of memory.

    def add(
        self, op: str, place: Any, outputs: list[torch.Tensor], inputs: Sequence[torch.Tensor]
    ) -> None:
        numbers = self._numbers
        self._outsiders += [tensor for tensor in inputs if tensor._cdata not in numbers]
        sources = [numbers.setdefault(tensor._cdata, len(numbers)) for tensor in inputs]
        self._wiring = hash((self._wiring, op, *sources))
        for output in outputs:
            numbers[output._cdata] = -len(self.steps) - 1
            self.steps.append(Step(output, op, place))

    def clear(self) -> None:
        self.steps, self._outsiders, self._numbers, self._wiring = [], [], {}, 0

    def digest(self, tensors: Sequence[torch.Tensor]) -> str:
        """Hashes the graph with its edges. Stock's hash can take `a * b - c` for `a * c - b`."""
        # Printing a graph is slow, so it is done once for each way that the ops were connected.
        roots = tuple(self._numbers.get(tensor._cdata) for tensor in tensors)
        known = _digests(hash((xlac.graph_hash(tensors), self._wiring, roots)))
        if not known:
            known.append(hashlib.sha256(xlac.ir_text(tensors).encode()).hexdigest()[:32])
        return known[0]

    def live(self) -> list[torch.Tensor]:
        return [step.tensor for step in self.steps if step.is_live()]

    def compile_first(self, op: str, tensors: Sequence[torch.Tensor], digest: str) -> None:
        """Compiles a new graph once without running it, since a failed sync destroys tensors."""
        if _outcomes(digest):
            return
        try:
            xlac.compile_only(tensors)
        except XLA_ERRORS as failure:
            raise execution_error(op, failure, self._first_that_fails()) from failure
        _outcomes(digest).append("compiled")

    def _first_that_fails(self) -> str:
        def fails(last: int) -> bool:
            try:
                xlac.compile_only([step.tensor for step in self.steps[: last + 1]])
            except XLA_ERRORS:
                return True
            return False

        position = bisect.bisect_left(range(len(self.steps)), True, key=fails)
        return str(self.steps[position]) if position < len(self.steps) else ""

    def note_largest(self) -> None:
        step = max(self.steps, key=lambda step: step.tensor.nbytes, default=None)
        self.largest = f"a graph whose largest result is that of {step}," if step else ""

    def forget_dead(self) -> None:
        """Holding a tensor that the program has dropped would make it an output of the graph."""
        self._outsiders = []
        self.steps = [step for step in self.steps if step.is_live()]
        self._numbers = {step.tensor._cdata: -i - 1 for i, step in enumerate(self.steps)}


@functools.lru_cache(maxsize=1024)
def _outcomes(digest: str) -> list[str]:
    return []


@functools.lru_cache(maxsize=256)
def _digests(key: int) -> list[str]:
    return []


@functools.lru_cache(maxsize=256)
def _named_identity(digest: str) -> xlac.Computation:
    return xb.create_computation(f"wiring_{digest}", lambda x: x, [xb.mkshape("s64", ())])


def salt(scalar: torch.Tensor, digest: str) -> torch.Tensor:
    """Returns a tensor that puts `digest` in the hash of the graph that computes it."""
    return xlac.user_computation("xla::wiring", [scalar], _named_identity(digest))[0]
