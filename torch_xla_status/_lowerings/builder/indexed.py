"""Reads and writes at positions that an array gives.

The CPU device gets one flat index, which spares it a transpose or an array of coordinates.
"""

import math
import operator

from torch_xla.core import xla_builder as xb

from ..._xla.targets import Compiler
from .hlo import Combine, Op, combiner, constant, dtype_of, index_dtype, iota, shape_of, where


def _gather(op: Op, dim: int, index: Op) -> Op:
    shape = shape_of(op)
    rank = len(shape_of(index))
    return xb.mkop(
        "Gather",
        (op.op, index.op),
        offset_dims=[*range(dim), *range(dim + rank, len(shape) + rank - 1)],
        collapsed_slice_dims=[dim],
        start_index_map=[dim],
        index_vector_dim=rank,
        slice_sizes=[*shape[:dim], 1, *shape[dim + 1 :]],
    )


def take(compiler: Compiler, op: Op, dim: int, index: Op) -> Op:
    """Gathers along `dim`, and puts the dimensions of `index` in its place."""
    if dim == 0 or not compiler.is_one_cpu:
        return _gather(op, dim, index)
    shape = shape_of(op)
    rows, outer, inner = math.prod(shape[:dim]), shape[:dim], shape[dim + 1 :]
    taken = take_by_row(compiler, op.reshape([rows, shape[dim], *inner]), index.broadcast([rows]))
    return taken.reshape([*outer, *shape_of(index), *inner])


def _row_coordinates(index: Op) -> Op:
    """With an iota for the row, the SPMD partitioner keeps a sharded batch where it is."""
    column = index.reshape([*shape_of(index), 1])
    return xb.Op.concat_in_dim([iota(column, 0, dtype_of(index)), column], len(shape_of(index)))


def _joined_rows(op: Op, rank: int) -> Op:
    """Returns `op` with one dimension for its first `rank`, and one for any others."""
    shape = shape_of(op)
    width = math.prod(shape[rank:])
    rows = math.prod(shape[:rank])
    return op.reshape([rows, width] if width > 1 else [rows])


def _flat_positions(op: Op, index: Op) -> Op:
    rows, size = shape_of(op)[:2]
    index = index.cast(index_dtype(rows * size))
    return iota(index, 0, dtype_of(index)) * constant(index, size) + index


def take_by_row(compiler: Compiler, op: Op, index: Op) -> Op:
    """Returns `op[row, index[row, ...]]` for each row. An index outside reads the nearer end."""
    (_, size, *rest), rank = shape_of(op), len(shape_of(index))
    if compiler.is_one_cpu:
        positions = _flat_positions(op, index.clamp(constant(index, 0), constant(index, size - 1)))
        taken = _gather(_joined_rows(op, 2), 0, _joined_rows(positions, rank))
        return taken.reshape([*shape_of(index), *rest])
    return xb.mkop(
        "Gather",
        (op.op, _row_coordinates(index).op),
        offset_dims=list(range(rank, rank + len(rest))),
        collapsed_slice_dims=[0, 1],
        start_index_map=[0, 1],
        index_vector_dim=rank,
        slice_sizes=[1, 1, *rest],
    )


def _scatter(target: Op, coordinates: Op, values: Op, function: Combine) -> Op:
    *outer, count = shape_of(coordinates)
    window = len(shape_of(values)) - len(outer)
    return xb.mkop(
        "Scatter",
        (target.op, coordinates.op, values.op),
        computation=combiner(function, values),
        update_window_dims=list(range(len(outer), len(outer) + window)),
        inserted_window_dims=list(range(len(shape_of(target)) - window)),
        scatter_dims_to_operand_dims=list(range(count)),
        index_vector_dim=len(outer),
    )


def scatter_by_row(
    compiler: Compiler, target: Op, index: Op, values: Op, function: Combine = operator.add
) -> Op:
    """Combines `values` into `target[row, index[row, ...]]`. An index outside is dropped."""
    if not compiler.is_one_cpu:
        return _scatter(target, _row_coordinates(index), values, function)
    is_inside = (index >= constant(index, 0)) & (index < constant(index, shape_of(target)[1]))
    positions = where(is_inside, _flat_positions(target, index), -1)
    coordinates = positions.reshape([math.prod(shape_of(index)), 1])
    updates = _joined_rows(values, len(shape_of(index)))
    flat = _scatter(_joined_rows(target, 2), coordinates, updates, function)
    return flat.reshape(shape_of(target))
