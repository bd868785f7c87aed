"""Sliding windows as a dimension of their own, and the sum that undoes that: unfold and fold."""

import dataclasses
import math
import operator

from torch_xla.core import xla_builder as xb

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.hlo import Op, constant, dtype_of, full, move_dim, pad, shape_of, stack
from ..builder.indexed import count_indices, take
from ..pooling.axes import Axis, ceil_div

# Larger windows go through a gather or a scatter, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 8
_MOST_SLICES_ON_AN_ACCELERATOR = 64


def _most_slices(compiler: Compiler) -> int:
    return _MOST_SLICES_ON_AN_ACCELERATOR if compiler.is_accelerator else _MOST_UNROLLED_TAPS


def _strides_in_a_window(compiler: Compiler, axis: Axis) -> int:
    """Returns how many runs of one stride make up a window, or 0 if it is not cut into those."""
    is_long = axis.taps > _MOST_UNROLLED_TAPS or axis.taps == axis.stride
    count = ceil_div(axis.taps, axis.stride)
    return count if is_long and axis.dilation == 1 and count <= _most_slices(compiler) else 0


def _positions(like: Op, axis: Axis) -> Op:
    dtype = hlo.index_dtype(axis.size + axis.before + axis.after)
    grid = full(like, 0, [axis.windows, axis.taps], dtype)
    window, tap = (hlo.iota(grid, dim, dtype_of(grid)) for dim in (0, 1))
    return window * constant(grid, axis.stride) + tap * constant(grid, axis.dilation)


def _unfold(compiler: Compiler, op: Op, axis: Axis, taps_dim: int) -> Op:
    """The axis comes to count the windows, and a new dimension their taps."""
    shape, dim = shape_of(op), axis.dim
    op = pad(op, 0, {dim: (axis.before, axis.after, 0)})
    if count := _strides_in_a_window(compiler, axis):
        runs = axis.windows + count - 1
        op = pad(op, 0, {dim: (0, count * axis.stride - axis.taps, 0)})
        op = op.reshape([*shape[:dim], runs, axis.stride, *shape[dim + 1 :]])
        shifted = [op.slice_in_dim(run, run + axis.windows, dim) for run in range(count)]
        shifted[-1] = shifted[-1].slice_in_dim(0, axis.taps - (count - 1) * axis.stride, dim + 1)
        split = xb.Op.concat_in_dim(shifted, dim + 1)
    elif axis.taps > _most_slices(compiler):
        split = take(compiler, op, dim, _positions(op, axis))
    else:
        reach = (axis.windows - 1) * axis.stride + 1
        starts = range(0, axis.taps * axis.dilation, axis.dilation)
        return stack([op.slice_in_dim(at, at + reach, dim, axis.stride) for at in starts], taps_dim)
    return move_dim(split, dim + 1, taps_dim)


def _fold(compiler: Compiler, op: Op, axis: Axis, taps_dim: int) -> Op:
    """`axis.dim` is the windows' dimension once that of the taps is gone."""
    shape = [size for dim, size in enumerate(shape_of(op)) if dim != taps_dim]
    dim, reach = axis.dim, axis.size + axis.before + axis.after
    padded = [*shape[:dim], reach, *shape[dim + 1 :]]
    if count := _strides_in_a_window(compiler, axis):
        op, spare = move_dim(op, taps_dim, dim + 1), count * axis.stride - axis.taps

        def shifted(run: int) -> Op:
            start = run * axis.stride
            part = op.slice_in_dim(start, min(start + axis.stride, axis.taps), dim + 1)
            missing = axis.stride - shape_of(part)[dim + 1]
            return pad(part, 0, {dim: (run, count - 1 - run, 0), dim + 1: (0, missing, 0)})

        runs = hlo.total(map(shifted, range(count)))
        joined = runs.reshape([*shape[:dim], reach + spare, *shape[dim + 1 :]])
        joined = joined.slice_in_dim(0, reach, dim)
    elif axis.taps > _most_slices(compiler):
        count_indices(compiler, _positions(op, axis), math.prod(padded) // reach)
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


def unfold_backward(compiler: Compiler, grad: Op, axis: Axis) -> Op:
    return _fold(compiler, _summable(grad), axis, len(shape_of(grad)) - 1).cast(dtype_of(grad))


def image_to_columns(compiler: Compiler, image: Op, rows: Axis, columns: Axis) -> Op:
    *batch, channels, _, _ = shape_of(image)
    by_column = _unfold(compiler, image, columns, rows.dim)
    patches = _unfold(compiler, by_column, dataclasses.replace(rows, dim=rows.dim + 1), rows.dim)
    height = channels * rows.taps * columns.taps
    return patches.reshape([*batch, height, rows.windows * columns.windows])


def columns_to_image(compiler: Compiler, matrix: Op, rows: Axis, columns: Axis) -> Op:
    *batch, height, _ = shape_of(matrix)
    patch = [rows.taps, columns.taps]
    shape = [*batch, height // math.prod(patch), *patch, rows.windows, columns.windows]
    patches = _summable(matrix).reshape(shape)
    by_column = _fold(compiler, patches, dataclasses.replace(rows, dim=rows.dim + 1), rows.dim)
    return _fold(compiler, by_column, columns, rows.dim).cast(dtype_of(matrix))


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
