"""Comparisons, and tests for special values."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import checks
from ._core.precision import common_dtype, rounded
from ._core.records import Op, aten, record


def with_a_float(op: Op, input: Tensor, other: Any) -> Any:
    """Rounds a Python float to the tensor's dtype, so that 0.1 equals 0.1."""
    if not isinstance(other, float) or abs(other) in (0, 1, 2, math.inf):
        return None
    if not input.is_floating_point() or input.dtype == torch.float64:
        return None
    if op.overload._overloadname == "Tensor":
        return op.overload.overloadpacket.Scalar(input, other)
    return op.stock(other=rounded(other, input.dtype))[0]


def isnan(op: Op, input: Tensor) -> Any:
    """Takes booleans and complex numbers."""
    return input != input if input.is_complex() or input.dtype == torch.bool else None


def isinf(op: Op, input: Tensor) -> Any:
    """Takes complex numbers."""
    return torch.view_as_real_copy(input).isinf().any(-1) if input.is_complex() else None


def isneginf(op: Op, input: Tensor) -> Any:
    """Does not take the least integer for -inf."""
    return None if input.is_floating_point() else torch.zeros_like(input, dtype=torch.bool)


def imaginary_is_true(op: Op, *args: Any) -> Any:
    """Counts an imaginary number as true."""
    is_complex = [torch.is_tensor(arg) and arg.is_complex() for arg in args]
    if not any(is_complex):
        return None
    return op(*(arg != 0 if flag else arg for arg, flag in zip(args, is_complex, strict=True)))


record(
    aten.eq.Scalar,
    aten.eq.Tensor,
    aten.ne.Scalar,
    aten.ne.Tensor,
    corrections=[with_a_float, common_dtype],
)
record(
    aten.lt.Scalar,
    aten.lt.Tensor,
    aten.le.Scalar,
    aten.le.Tensor,
    aten.gt.Scalar,
    aten.gt.Tensor,
    aten.ge.Scalar,
    aten.ge.Tensor,
    checks=[checks.real],
    corrections=[with_a_float, common_dtype],
)
record(aten.isnan.default, corrections=[isnan])
record(aten.isinf.default, corrections=[isinf])
record(aten.isneginf.default, checks=[checks.real], corrections=[isneginf])
record(
    aten.logical_not.default,
    aten.logical_and.default,
    aten.logical_or.default,
    aten.logical_xor.default,
    corrections=[imaginary_is_true],
)
