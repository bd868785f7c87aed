"""The checks that value rules are made of. checked() runs them on the device."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor

from ..._lowerings.builder.hlo import Op, constant

# Takes the check's parameters and then its operands. Returns where they are bad, and the values to
# report from there.
Test = Callable[..., tuple[Op, Op]]


@dataclasses.dataclass(frozen=True)
class Check:
    test: Test
    parameters: tuple[Any, ...]
    operands: Sequence[Tensor]
    message: str  # With {} for the offending value.
    builtin: type[Exception] = RuntimeError


Checks = Iterator[Check]

# Each says whether a tool applies the rules to this thread's ops. No call needs the CPU for that.
checkers: list[Callable[[], bool]] = []


def are_checked() -> bool:
    return any(is_checking() for is_checking in checkers)


def outside(low: int, high: int, ignored: int | None, indices: Op) -> tuple[Op, Op]:
    indices = indices.cast("s64")
    bad = (indices < constant(indices, low)) | (indices > constant(indices, high))
    return (bad if ignored is None else bad & (indices != constant(indices, ignored))), indices


def in_range(
    name: str,
    indices: Tensor,
    size: int,
    builtin: type[Exception] = IndexError,
    wraps: bool = False,
    ignored: int | None = None,
) -> Check:
    low = -size if wraps else 0
    also = "" if ignored is None else f" or `ignore_index` ({ignored})"
    message = f"expected {name} to be in range [{low}, {size - 1}]{also}, got {{}}"
    return Check(outside, (low, size - 1, ignored), [indices], message, builtin)


def size_of(input: Tensor, dim: int) -> int:
    return input.shape[dim] if input.dim() else 1


def is_zero(divisor: Op) -> tuple[Op, Op]:
    return divisor == constant(divisor, 0), divisor


def not_between(low: float, high: float, values: Op) -> tuple[Op, Op]:
    bad = (values < constant(values, low)) | (values > constant(values, high))
    return bad | (values != values), values


def probability(name: str, values: Tensor) -> Check:
    return Check(not_between, (0, 1), [values], f"expected {name} to be in range [0, 1], got {{}}")
