"""Comparisons, and tests for special values."""

import math

import torch
from torch import Tensor

from ._core import Op, Scalar, aten, checks, overloads, record
from ._core.precision import common_dtype, imaginary_is_true, is_past_the_range


def _is_changed_by(dtype: torch.dtype, number: Tensor | Scalar) -> bool:
    if isinstance(number, float):
        is_rounded = dtype.is_floating_point and dtype != torch.float64
        return is_rounded and abs(number) not in (0, 1, 2, math.inf)
    return type(number) is int and is_past_the_range(number, dtype)


def with_a_number(op: Op, input: Tensor, other: Tensor | Scalar) -> Tensor | None:
    """Rounds or wraps a Python number to the tensor's dtype as CPU does, so that 0.1 equals 0.1."""
    if not _is_changed_by(input.dtype, other):
        return None
    if op.overload._overloadname == "Tensor":
        return op.overload.overloadpacket.Scalar(input, other)
    wide = torch.float64 if isinstance(other, float) else torch.int64
    return op.stock(other=torch.tensor(other, dtype=wide, device="cpu").to(input.dtype).item())


def isnan(input: Tensor) -> Tensor | None:
    """Takes booleans and complex numbers."""
    return input != input if input.is_complex() or input.dtype == torch.bool else None


def isinf(input: Tensor) -> Tensor | None:
    """Takes complex numbers."""
    return torch.view_as_real_copy(input).isinf().any(-1) if input.is_complex() else None


def isneginf(input: Tensor) -> Tensor | None:
    """Does not take the least integer for -inf."""
    return None if input.is_floating_point() else torch.zeros_like(input, dtype=torch.bool)


COMPARED = [with_a_number, common_dtype]
record(*overloads("eq ne", "Scalar Tensor"), corrections=COMPARED)
ORDERS = overloads("lt le gt ge", "Scalar Tensor")
record(*ORDERS, checks=[checks.real], corrections=COMPARED)
record(aten.isnan.default, corrections=[isnan])
record(aten.isinf.default, corrections=[isinf])
record(aten.isneginf.default, checks=[checks.real], corrections=[isneginf])
LOGICAL = overloads("logical_not logical_and logical_or logical_xor")
record(*LOGICAL, corrections=[imaginary_is_true])
