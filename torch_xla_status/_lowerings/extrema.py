"""Extremes that keep NaN, which the CPU device's own maximum and minimum drop."""

import math
from collections.abc import Sequence

from torch_xla.core import xla_builder as xb

from .._xla.targets import Compiler
from .builder import hlo
from .builder.hlo import Op, constant, dtype_of, full_like, iota, lowest, reduce, shape_of, where
from .builder.indexed import scatter_by_row


def maximum(left: Op, right: Op) -> Op:
    return ((left < right) | (right != right)).select(right, left)


def minimum(left: Op, right: Op) -> Op:
    return ((left > right) | (right != right)).select(right, left)


def clamp(input: Op, low: Op, high: Op) -> Op:
    return minimum(maximum(input, low), high)


def relu(input: Op) -> Op:
    return (input < constant(input, 0)).select(full_like(input, 0), input)


def extreme(compiler: Compiler, input: Op, dims: Sequence[int], largest: bool) -> Op:
    start = -math.inf if largest else math.inf
    if compiler.is_one_cpu:
        return reduce(input, maximum if largest else minimum, start, dims)
    # A reduction across devices takes only the compiler's own functions.
    function = xb.Op.max if largest else xb.Op.min
    if not compiler.drops_nan:
        return reduce(input, function, start, dims)
    floats, integers = ("f64", "s64") if dtype_of(input) == "f64" else ("f32", "s32")
    bottom = lowest(integers)
    # Both ends of the integers are NaN's bits.
    nan, start = (-bottom - 1, bottom) if largest else (bottom, -bottom - 1)
    keys = where(input != input, nan, _in_order(input.cast(floats).bitcast(integers)))
    return _in_order(reduce(keys, function, start, dims)).bitcast(floats).cast(dtype_of(input))


def _in_order(bits: Op) -> Op:
    """Turns a float's bits into an integer of the same order, and back."""
    magnitude = constant(bits, -lowest(dtype_of(bits)) - 1)
    return where(bits < constant(bits, 0), bits ^ magnitude, bits)


def by_group(compiler: Compiler, rows: Op, groups: Op, count: int) -> Op:
    """Returns the maxima of each group's rows."""
    shape = [count, shape_of(rows)[1]]
    floor = hlo.full(rows, -math.inf, [1, *shape])
    index, values = groups.broadcast([1]), rows.broadcast([1])
    return scatter_by_row(compiler, floor, index, values, maximum).reshape(shape)


def ordered_bits(input: Op, largest: bool) -> Op:
    """Returns integers in the order of these floats, with NaN at the end that is sought."""
    bits = input.cast("f32").bitcast("s32")
    top = full_like(bits, 2**31 - 1)
    keys = (bits < constant(bits, 0)).select(-(bits & top), bits)
    return (input != input).select(top if largest else -top, keys)


def extreme_and_index(
    compiler: Compiler, input: Op, dim: int, largest: bool, index_type: str
) -> tuple[Op, Op]:
    """The index is that of the first NaN, or else of the first extreme."""
    values, size = extreme(compiler, input, [dim], largest), shape_of(input)[dim]
    positions = iota(input, dim, hlo.index_dtype(size))
    is_found = (input == hlo.restore_dims(values, input, [dim])) | (input != input)
    found = is_found.select(positions, full_like(positions, size - 1))
    return values, reduce(found, xb.Op.min, size - 1, [dim]).cast(index_type)


def with_positive_nans(input: Op) -> Op:
    return where(input != input, math.nan, input)


def stable_sort(input: Op, dim: int, descending: bool, index_type: str) -> tuple[Op, Op]:
    """Every NaN is the largest value, and -0 equals 0."""

    def precedes(first: Op, second: Op, *_: Op) -> Op:
        low, high = (second, first) if descending else (first, second)
        return (low < high) | ((high != high) & (low == low))

    positions = iota(input, dim, hlo.index_dtype(shape_of(input)[dim]))
    values, indices = hlo.sort([input, positions], precedes, dim)
    return values, indices.cast(index_type)
