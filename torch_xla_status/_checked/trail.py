"""The ops traced since the last sync, so that a failure of their graph can be laid at a line."""

import bisect
import functools
import hashlib
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch_xla.core import xla_builder as xb

from .. import _xlac
from .._failures import XLA_ERRORS, execution_error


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
        self.largest = ""  # The likeliest cause if the last graph runs out of memory.

    def live(self) -> list[torch.Tensor]:
        return [step.tensor for step in self.steps if step.is_live()]

    def compile_first(self, op: str, tensors: Sequence[torch.Tensor], digest: str) -> None:
        """Compiles a new graph once without running it, since a failed sync destroys tensors."""
        if _outcomes(digest):
            return
        try:
            _xlac.compile_only(tensors)
        except XLA_ERRORS as failure:
            raise execution_error(op, failure, self._first_that_fails()) from failure
        _outcomes(digest).append("compiled")

    def _first_that_fails(self) -> str:
        def fails(last: int) -> bool:
            try:
                _xlac.compile_only([step.tensor for step in self.steps[: last + 1]])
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
        self.steps = [step for step in self.steps if step.is_live()]


@functools.lru_cache(maxsize=1024)
def _outcomes(digest: str) -> list[str]:
    return []


def wiring_digest(tensors: Sequence[torch.Tensor]) -> str:
    """Hashes the graph with its edges. Stock's hash cannot tell `a * b - c` from `a * c - b`."""
    return hashlib.sha256(_xlac.ir_text(tensors).encode()).hexdigest()[:32]


@functools.lru_cache(maxsize=256)
def _named_identity(digest: str) -> _xlac.Computation:
    return xb.create_computation(f"wiring_{digest}", lambda x: x, [xb.mkshape("s64", (3,))])


def salt(blank_ledger: torch.Tensor, digest: str) -> torch.Tensor:
    """Returns a tensor that puts `digest` in the hash of the graph that computes it."""
    return _xlac.user_computation("xla::wiring", [blank_ledger], _named_identity(digest))[0]
