"""Extremes that keep NaN, which the CPU device's own maximum and minimum drop."""

import math
from collections.abc import Sequence

from torch_xla.core import xla_builder as xb

from .._xla.targets import Compiler
from .builder.hlo import Op, constant, full_like, index_dtype, iota, reduce, restore_dims, shape_of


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
    values = reduce(input, xb.Op.max if largest else xb.Op.min, start, dims)
    if not compiler.drops_nan:
        return values
    nans = reduce((input != input).cast("s32"), xb.Op.max, 0, dims)
    return (nans > constant(nans, 0)).select(full_like(values, math.nan), values)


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
    positions = iota(input, dim, index_dtype(size))
    is_found = (input == restore_dims(values, input, [dim])) | (input != input)
    found = is_found.select(positions, full_like(positions, size - 1))
    return values, reduce(found, xb.Op.min, size - 1, [dim]).cast(index_type)
