"""Sliding windows as a dimension of their own, and the sum that undoes that: unfold and fold."""

import dataclasses
import math
import operator

from torch_xla.core import xla_builder as xb

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.hlo import Op, constant, dtype_of, full, move_dim, pad, shape_of, stack
from ..builder.indexed import take
from ..pooling.axes import Axis

# Larger windows go through a gather or a scatter, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 8


def _tiles(axis: Axis) -> bool:
    return axis.taps == axis.stride and axis.dilation == 1


def _positions(like: Op, axis: Axis) -> Op:
    dtype = hlo.index_dtype(axis.size + axis.before + axis.after)
    grid = full(like, 0, [axis.windows, axis.taps], dtype)
    window, tap = (hlo.iota(grid, dim, dtype_of(grid)) for dim in (0, 1))
    return window * constant(grid, axis.stride) + tap * constant(grid, axis.dilation)


def _unfold(compiler: Compiler, op: Op, axis: Axis, taps_dim: int) -> Op:
    """The axis comes to count the windows, and a new dimension their taps."""
    shape, dim = shape_of(op), axis.dim
    op = pad(op, 0, {dim: (axis.before, axis.after, 0)})
    if _tiles(axis):
        split = op.reshape([*shape[:dim], axis.windows, axis.taps, *shape[dim + 1 :]])
    elif axis.taps > _MOST_UNROLLED_TAPS:
        split = take(compiler, op, dim, _positions(op, axis))
    else:
        reach = (axis.windows - 1) * axis.stride + 1
        starts = range(0, axis.taps * axis.dilation, axis.dilation)
        return stack([op.slice_in_dim(at, at + reach, dim, axis.stride) for at in starts], taps_dim)
    return move_dim(split, dim + 1, taps_dim)


def _fold(op: Op, axis: Axis, taps_dim: int) -> Op:
    """`axis.dim` is the windows' dimension once that of the taps is gone."""
    shape = [size for dim, size in enumerate(shape_of(op)) if dim != taps_dim]
    dim, reach = axis.dim, axis.size + axis.before + axis.after
    padded = [*shape[:dim], reach, *shape[dim + 1 :]]
    if _tiles(axis):
        joined = move_dim(op, taps_dim, dim + 1).reshape(padded)
    elif axis.taps > _MOST_UNROLLED_TAPS:
        joined = xb.mkop(
            "Scatter",
            (full(op, 0, padded).op, _positions(op, axis).op, move_dim(op, taps_dim, dim + 1).op),
            computation=hlo.combiner(operator.add, op),
            update_window_dims=[*range(dim), *range(dim + 2, len(shape) + 1)],
            inserted_window_dims=[dim],
            scatter_dims_to_operand_dims=[dim],
            index_vector_dim=2,
        )
    else:

        def placed(tap: int) -> Op:
            values = op.slice_in_dim(tap, tap + 1, taps_dim).reshape(shape)
            edges = tap * axis.dilation, (axis.taps - 1 - tap) * axis.dilation, axis.stride - 1
            return pad(values, 0, {dim: edges})

        joined = hlo.total(map(placed, range(axis.taps)))
    return pad(joined, 0, {dim: (-axis.before, -axis.after, 0)})


def _summable(op: Op) -> Op:
    return op.cast("s32" if dtype_of(op) == "pred" else hlo.widened(dtype_of(op)))


def unfold(compiler: Compiler, input: Op, axis: Axis) -> Op:
    return _unfold(compiler, input, axis, len(shape_of(input)))


def unfold_backward(grad: Op, axis: Axis) -> Op:
    return _fold(_summable(grad), axis, len(shape_of(grad)) - 1).cast(dtype_of(grad))


def image_to_columns(compiler: Compiler, image: Op, rows: Axis, columns: Axis) -> Op:
    *batch, channels, _, _ = shape_of(image)
    by_column = _unfold(compiler, image, columns, rows.dim)
    patches = _unfold(compiler, by_column, dataclasses.replace(rows, dim=rows.dim + 1), rows.dim)
    height = channels * rows.taps * columns.taps
    return patches.reshape([*batch, height, rows.windows * columns.windows])


def columns_to_image(matrix: Op, rows: Axis, columns: Axis) -> Op:
    *batch, height, _ = shape_of(matrix)
    patch = [rows.taps, columns.taps]
    shape = [*batch, height // math.prod(patch), *patch, rows.windows, columns.windows]
    patches = _summable(matrix).reshape(shape)
    by_column = _fold(patches, dataclasses.replace(rows, dim=rows.dim + 1), rows.dim)
    return _fold(by_column, columns, rows.dim).cast(dtype_of(matrix))


def replication_pad_backward(grad: Op, edges: tuple[tuple[int, int, int], ...]) -> Op:
    """Each of `edges` is a dimension, and its padding before and after."""
    values = _summable(grad)
    for dim, before, after in edges:
        values = pad(values, 0, {dim: (max(-before, 0), max(-after, 0), 0)})
        before, length = max(before, 0), shape_of(values)[dim]
        stop = length - max(after, 0)
        size = stop - before
        inner = values.slice_in_dim(before, stop, dim)
        for start, end, position in [(0, before, 0), (stop, length, size - 1)]:
            if start < end:
                border = hlo.reduce(values.slice_in_dim(start, end, dim), operator.add, 0, [dim])
                inner += pad(stack([border], dim), 0, {dim: (position, size - 1 - position, 0)})
        values = inner
    return values.cast(dtype_of(grad))
