"""Comparisons, and tests for special values."""

import math

import torch
from torch import Tensor

from ._core import Op, Scalar, aten, checks, overloads, record
from ._core.precision import common_dtype, imaginary_is_true, is_past_the_range


def with_a_float(op: Op, input: Tensor, other: Tensor | Scalar) -> Tensor | None:
    """Rounds a Python float to the tensor's dtype, so that 0.1 equals 0.1."""
    if not isinstance(other, float) or abs(other) in (0, 1, 2, math.inf):
        return None
    if not input.is_floating_point() or input.dtype == torch.float64:
        return None
    if op.overload._overloadname == "Tensor":
        return op.overload.overloadpacket.Scalar(input, other)
    exact = torch.tensor(other, dtype=torch.float64, device="cpu")
    return op.stock(other=exact.to(input.dtype).item())


def with_an_integer(op: Op, input: Tensor, other: Tensor | Scalar) -> Tensor | None:
    """Wraps a Python integer that the tensor's dtype cannot hold, as CPU does."""
    if type(other) is not int or not is_past_the_range(other, input.dtype):
        return None
    if op.overload._overloadname == "Tensor":
        return op.overload.overloadpacket.Scalar(input, other)
    return op.stock(other=torch.tensor(other, device="cpu").to(input.dtype).item())


def isnan(input: Tensor) -> Tensor | None:
    """Takes booleans and complex numbers."""
    return input != input if input.is_complex() or input.dtype == torch.bool else None


def isinf(input: Tensor) -> Tensor | None:
    """Takes complex numbers."""
    return torch.view_as_real_copy(input).isinf().any(-1) if input.is_complex() else None


def isneginf(input: Tensor) -> Tensor | None:
    """Does not take the least integer for -inf."""
    return None if input.is_floating_point() else torch.zeros_like(input, dtype=torch.bool)


COMPARED = [with_a_float, with_an_integer, common_dtype]
record(*overloads("eq ne", "Scalar Tensor"), corrections=COMPARED)
ORDERS = overloads("lt le gt ge", "Scalar Tensor")
record(*ORDERS, checks=[checks.real], corrections=COMPARED)
record(aten.isnan.default, corrections=[isnan])
record(aten.isinf.default, corrections=[isinf])
record(aten.isneginf.default, checks=[checks.real], corrections=[isneginf])
LOGICAL = overloads("logical_not logical_and logical_or logical_xor")
record(*LOGICAL, corrections=[imaginary_is_true])
