"""Reads and writes at positions that an array gives."""

import operator
from collections.abc import Callable

from torch_xla.core import xla_builder as xb

from .hlo import Op, combiner, dtype_of, iota, shape_of, stack


def take(op: Op, dim: int, index: Op) -> Op:
    """Gathers along `dim`, and puts the dimensions of `index` in its place."""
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


def _row_coordinates(index: Op) -> Op:
    """With an iota for the row, the SPMD partitioner keeps a sharded batch where it is."""
    return stack([iota(index, 0, dtype_of(index)), index], len(shape_of(index)))


def take_by_row(op: Op, index: Op) -> Op:
    """Returns `op[row, index[row, ...]]` for each row."""
    rest, rank = shape_of(op)[2:], len(shape_of(index))
    return xb.mkop(
        "Gather",
        (op.op, _row_coordinates(index).op),
        offset_dims=list(range(rank, rank + len(rest))),
        collapsed_slice_dims=[0, 1],
        start_index_map=[0, 1],
        index_vector_dim=rank,
        slice_sizes=[1, 1, *rest],
    )


def scatter_by_row(
    target: Op, index: Op, values: Op, function: Callable[[Op, Op], Op] = operator.add
) -> Op:
    """Combines `values` into `target[row, index[row, ...]]`. An index outside is dropped."""
    rank = len(shape_of(index))
    window = len(shape_of(values)) - rank
    return xb.mkop(
        "Scatter",
        (target.op, _row_coordinates(index).op, values.op),
        computation=combiner(function, values),
        update_window_dims=list(range(rank, rank + window)),
        inserted_window_dims=list(range(len(shape_of(target)) - window)),
        scatter_dims_to_operand_dims=[0, 1],
        index_vector_dim=rank,
    )
