"""Arrays of integers that follow a formula of their position, such as where each window starts."""

import operator
from collections.abc import Callable
from typing import Any

from torch_xla.core import xla_builder as xb

from .hlo import Combine, Op, constant, dtype_of, full, index_dtype, shape_of

# A formula uses +, -, *, // of non-negative numbers, and clamp().
Formula = Callable[[Any], Any]

# A constant runs faster than its formula, but takes time and memory to trace.
_LONGEST_CONSTANT = 4096


class _Positions:
    """Stands for every position at once, so that a formula adds itself to the graph."""

    def __init__(self, op: Op, bound: int) -> None:
        self.op = op
        self.bound = bound  # Of the magnitudes. An accelerator divides well only in 32 bits.

    def apply(self, function: Combine, other: Any, bound: Callable[..., int]) -> "_Positions":
        if not isinstance(other, _Positions):
            other = _Positions(constant(self.op, other, "s64"), abs(other))
        result = bound(self.bound, other.bound)
        dtype = index_dtype(self.bound, other.bound, result)
        return _Positions(function(self.op.cast(dtype), other.op.cast(dtype)), result)

    def __add__(self, other: Any) -> "_Positions":
        return self.apply(operator.add, other, operator.add)

    def __sub__(self, other: Any) -> "_Positions":
        return self.apply(operator.sub, other, operator.add)

    def __mul__(self, other: Any) -> "_Positions":
        return self.apply(operator.mul, other, operator.mul)

    def __floordiv__(self, other: Any) -> "_Positions":
        return self.apply(operator.truediv, other, lambda dividend, _: dividend)


def clamp(value: Any, low: Any, high: Any) -> Any:
    if isinstance(value, _Positions):
        return value.apply(xb.Op.max, low, max).apply(xb.Op.min, high, max)
    return min(max(value, low), high)


def table(like: Op, count: int, formula: Formula, dtype: str) -> Op:
    """Returns `formula` of 0 to `count` - 1, in the builder of `like`."""
    if count > _LONGEST_CONSTANT:
        positions = xb.Op.iota(like.builder(), xb.mkshape(index_dtype(count), [count]), 0)
        return formula(_Positions(positions, count)).op.cast(dtype)
    values = [formula(position) for position in range(count)]
    if len(set(values)) == 1:
        return full(like, values[0], [count], dtype)
    return constant(like, values, dtype)


def along(like: Op, dim: int, formula: Formula, dtype: str | None = None) -> Op:
    """Returns an array shaped `like` that holds `formula` of the position along `dim`."""
    shape = shape_of(like)
    return table(like, shape[dim], formula, dtype or dtype_of(like)).broadcast_in_dim(shape, [dim])
