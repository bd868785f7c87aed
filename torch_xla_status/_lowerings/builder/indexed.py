"""Reads and writes at positions that an array gives.

The CPU device gets one flat index, which spares it a transpose or an array of coordinates. An
accelerator compares a position with every candidate, where it would move single elements.
"""

import math
import operator

from torch_xla.core import xla_builder as xb

from ..._xla.emit import index_count
from ..._xla.targets import Compiler
from . import hlo
from .hlo import Combine, Op, combiner, constant, dtype_of, index_dtype, iota, shape_of, where

# A TPU makes about this many comparisons in the time that it takes for one index.
MOST_CANDIDATES = 8192
# A narrower slice costs it as much as a single element.
_WIDE_SLICE = 16


def _compares(compiler: Compiler, size: int, width: int) -> bool:
    return compiler.is_accelerator and size <= MOST_CANDIDATES and width < _WIDE_SLICE


def count_indices(compiler: Compiler, index: Op, width: int) -> None:
    """Notes a gather or a scatter of slices with `width` elements."""
    if compiler.is_accelerator and width < _WIDE_SLICE:
        index_count.single_indices += math.prod(shape_of(index))


def _sum_of_matches(values: Op, index: Op, indices: int, candidates: int) -> Op:
    """Sums `values` over dimension 1, wherever an index is the position of a candidate."""
    wanted = index.broadcast_in_dim(shape_of(values), [0, indices])
    matches = iota(values, candidates, dtype_of(index)) == wanted
    add = operator.or_ if dtype_of(values) == "pred" else operator.add
    # Adding -0 keeps every value as it is, and a one-hot product would spread NaN.
    return hlo.reduce(where(matches, values, -0.0), add, -0.0, [1])


def _in_rows(op: Op, rank: int) -> Op:
    """Returns `op` with one dimension for those from its second to its `rank`."""
    shape = shape_of(op)
    return op.reshape([shape[0], math.prod(shape[1:rank]), *shape[rank:]])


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
    shape = shape_of(op)
    if dim == 0 or not compiler.is_one_cpu:
        count_indices(compiler, index, math.prod(shape) // shape[dim])
        return _gather(op, dim, index)
    rows, outer, inner = math.prod(shape[:dim]), shape[:dim], shape[dim + 1 :]
    taken = take_by_row(compiler, op.reshape([rows, shape[dim], *inner]), index.broadcast([rows]))
    return taken.reshape([*outer, *shape_of(index), *inner])


def to_be_taken(compiler: Compiler, op: Op, narrow: str) -> Op:
    """An accelerator stores what it gathers, so it gathers in the type of the operands."""
    return op.cast(narrow) if compiler.is_accelerator and narrow in ("bf16", "f16") else op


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
    (rows, size, *rest), rank = shape_of(op), len(shape_of(index))
    inside = index.clamp(constant(index, 0), constant(index, size - 1))
    if compiler.is_one_cpu:
        taken = _gather(_joined_rows(op, 2), 0, _joined_rows(_flat_positions(op, inside), rank))
        return taken.reshape([*shape_of(index), *rest])
    if _compares(compiler, size, math.prod(rest)):
        flat = _in_rows(inside, rank)
        pairs = [rows, size, shape_of(flat)[1], *rest]
        values = op.broadcast_in_dim(pairs, [0, 1, *range(3, len(pairs))])
        taken = _sum_of_matches(values, flat, indices=2, candidates=1)
        return taken.reshape([*shape_of(index), *rest])
    count_indices(compiler, index, math.prod(rest))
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


def scatter_flat(target: Op, positions: Op, values: Op, function: Combine) -> Op:
    """Combines each of `values` into an element of `target`. A position outside is dropped."""
    count = math.prod(shape_of(positions))
    return _scatter(target, positions.reshape([count, 1]), values.reshape([count]), function)


def scatter_by_row(
    compiler: Compiler, target: Op, index: Op, values: Op, function: Combine = operator.add
) -> Op:
    """Combines `values` into `target[row, index[row, ...]]`. An index outside is dropped."""
    (rows, size, *rest), rank = shape_of(target), len(shape_of(index))
    if function is operator.add and _compares(compiler, size, math.prod(rest)):
        flat = _in_rows(index, rank)
        pairs = [rows, shape_of(flat)[1], size, *rest]
        values = _in_rows(values, rank).broadcast_in_dim(pairs, [0, 1, *range(3, len(pairs))])
        return target + _sum_of_matches(values, flat, indices=1, candidates=2)
    if not compiler.is_one_cpu:
        count_indices(compiler, index, math.prod(rest))
        return _scatter(target, _row_coordinates(index), values, function)
    is_inside = (index >= constant(index, 0)) & (index < constant(index, size))
    positions = where(is_inside, _flat_positions(target, index), -1)
    coordinates = positions.reshape([math.prod(shape_of(index)), 1])
    updates = _joined_rows(values, rank)
    flat = _scatter(_joined_rows(target, 2), coordinates, updates, function)
    return flat.reshape(shape_of(target))
