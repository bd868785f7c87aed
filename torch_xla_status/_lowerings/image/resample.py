"""Interpolation, one axis at a time. The backward is made from the forward's table of taps."""

import math
import operator
from typing import NamedTuple

import numpy as np

from ..._C import find_or_build
from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.barrier import stored
from ..builder.hlo import Op, constant, dtype_of, shape_of
from ..builder.indexed import take, to_be_taken
from .taps import Axis, taps_of

# More taps than this are summed by one reduction, which keeps the graph's size bounded.
MOST_UNROLLED_TAPS = 32
# A larger table is an operand, for the same reason.
_LARGEST_CONSTANT = 8192


class Table(NamedTuple):
    """An axis's taps as the graph reads them, with a row for each tap."""

    positions: np.ndarray
    weights: np.ndarray
    reads_outside: bool
    is_weighted: bool

    @property
    def is_constant(self) -> bool:
        return self.positions.size <= _LARGEST_CONSTANT


def table_of(axis: Axis, is_double: bool, backward: bool) -> Table:
    def build() -> tuple[Table, int]:
        positions, weights = taps_of(axis, is_double, backward)
        is_inside = positions < (axis.new if backward else axis.old)
        table = Table(
            np.ascontiguousarray(positions.T, "i4"),
            np.ascontiguousarray(weights.T, "f8" if is_double else "f4"),
            reads_outside=not is_inside.all(),
            is_weighted=not (weights[is_inside] == 1).all(),
        )
        return table, table.positions.nbytes + table.weights.nbytes

    return find_or_build(repr((axis, is_double, backward)), build)


class Pass(NamedTuple):
    dim: int
    constant_of: tuple[Axis, bool, bool] | None  # The arguments of table_of(), if not an operand.
    reads_outside: bool
    is_weighted: bool


def _blend(compiler: Compiler, op: Op, along: Pass, positions: Op, weights: Op) -> Op:
    dim, (width, count) = along.dim, shape_of(positions)
    size, wide = shape_of(op)[dim], dtype_of(weights)

    def read(positions: Op, weights: Op) -> Op:
        values = take(compiler, op, dim, positions).cast(wide)

        def spread(table: Op) -> Op:
            dims = range(dim, dim + len(shape_of(table)))
            return table.broadcast_in_dim(shape_of(values), list(dims))

        if along.reads_outside:
            values = hlo.where(spread(positions < constant(positions, size)), values, 0)
        return values * spread(weights) if along.is_weighted else values

    def row(table: Op, tap: int) -> Op:
        return table.slice_in_dim(tap, tap + 1, 0).reshape([count])

    if width > MOST_UNROLLED_TAPS:
        return hlo.reduce(read(positions, weights), operator.add, 0, [dim])
    return hlo.total(read(row(positions, tap), row(weights, tap)) for tap in range(width))


def resample(compiler: Compiler, input: Op, *tables: Op, passes: tuple[Pass, ...]) -> Op:
    dtype = dtype_of(input)
    rounds = hlo.is_integral(dtype) and any(each.is_weighted for each in passes)
    values, operands = input.cast("f32" if rounds else hlo.widened(dtype)), iter(tables)
    for each in passes:
        if each.constant_of:
            table = table_of(*each.constant_of)
            positions = constant(values, table.positions.tolist(), "s32")
            weights = constant(values, table.weights.tolist())
        else:
            positions, weights = next(operands), next(operands).cast(dtype_of(values))
        reads_twice = math.prod(shape_of(positions)) > shape_of(values)[each.dim]
        is_input = each is passes[0]
        values = stored(compiler, values) if reads_twice or not is_input else values
        values = _blend(compiler, to_be_taken(compiler, values, dtype), each, positions, weights)
        if rounds:
            values = (values + constant(values, 0.5)).floor()
    return stored(compiler, values.cast(dtype))
