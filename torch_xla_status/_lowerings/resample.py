"""Interpolation, one axis at a time. The backward is made from the forward's table of taps."""

import operator
from typing import NamedTuple

import numpy as np

from .barrier import stored
from .hlo import Op, constant, dtype_of, is_integral, reduce, shape_of, total, where, widened
from .indexed import take
from .taps import Axis, Taps, taps_of

# More taps than this are summed by one reduction, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 32
# A larger table is an operand, for the same reason.
_LARGEST_CONSTANT = 8192


class Pass(NamedTuple):
    dim: int
    axis: Axis
    is_double: bool
    backward: bool

    @property
    def taps(self) -> Taps:
        return taps_of(self.axis, self.is_double, self.backward)

    @property
    def operands(self) -> list[np.ndarray]:
        """The tables that are too large for constants."""
        positions, weights = self.taps
        if positions.size <= _LARGEST_CONSTANT:
            return []
        return [positions.T.astype("i4"), weights.T.astype("f8" if self.is_double else "f4")]


def _blend(op: Op, dim: int, taps: Taps, positions: Op, weights: Op) -> Op:
    """`positions` and `weights` hold the table, with a row for each tap."""
    size, (count, width) = shape_of(op)[dim], taps.positions.shape
    is_inside = taps.positions < size

    def read(positions: Op, weights: Op) -> Op:
        values = take(op, dim, positions)

        def spread(table: Op) -> Op:
            dims = range(dim, dim + len(shape_of(table)))
            return table.broadcast_in_dim(shape_of(values), list(dims))

        if not is_inside.all():
            values = where(spread(positions < constant(positions, size)), values, 0)
        return values if (taps.weights[is_inside] == 1).all() else values * spread(weights)

    def row(table: Op, tap: int) -> Op:
        return table.slice_in_dim(tap, tap + 1, 0).reshape([count])

    if width > _MOST_UNROLLED_TAPS:
        return reduce(read(positions, weights), operator.add, 0, [dim])
    return total(read(row(positions, tap), row(weights, tap)) for tap in range(width))


def resample(input: Op, *tables: Op, passes: tuple[Pass, ...]) -> Op:
    dtype = dtype_of(input)
    rounds = is_integral(dtype) and passes[0].taps.positions.shape[1] > 1
    values, operands = input.cast("f32" if rounds else widened(dtype)), iter(tables)
    for each in passes:
        if each.operands:
            positions, weights = next(operands), next(operands).cast(dtype_of(values))
        else:
            positions = constant(values, each.taps.positions.T.tolist(), "s32")
            weights = constant(values, each.taps.weights.T.tolist())
        values = _blend(stored(values), each.dim, each.taps, positions, weights)
        if rounds:
            values = (values + constant(values, 0.5)).floor()
    return stored(values.cast(dtype))
