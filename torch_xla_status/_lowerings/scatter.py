"""The ops that write where pooling indices point: unpooling, and max pooling's backward."""

import math
import operator
from collections.abc import Callable, Sequence

from torch_xla.core import xla_builder as xb

from .._C import PoolGeometry
from .hlo import Op, combiner, constant, dtype_of, full, index_dtype, iota, shape_of


def max_pool_backward(geometry: PoolGeometry, grad_output: Op, indices: Op) -> Op:
    add = operator.or_ if dtype_of(grad_output) == "pred" else operator.add
    return _scatter(grad_output, indices, geometry.input_shape, geometry.spatial_rank, add)


def max_unpool(geometry: PoolGeometry, input: Op, indices: Op) -> Op:
    return _scatter(input, indices, geometry.output_shape, geometry.spatial_rank, lambda _, new: new)


def _scatter(
    values: Op,
    indices: Op,
    shape: Sequence[int],
    spatial_rank: int,
    combine: Callable[[Op, Op], Op],
) -> Op:
    """Scatters into zeros, plane by plane. An index outside its plane is dropped."""
    planes, plane = math.prod(shape[:-spatial_rank]), math.prod(shape[-spatial_rank:])
    count = math.prod(shape_of(values)[-spatial_rank:])
    dtype = index_dtype(planes, plane)
    indices = indices.cast("s64")
    inside = indices.clamp(constant(indices, -1), constant(indices, plane)).cast(dtype)
    column = inside.reshape([planes, count, 1])
    # With an iota for the row, the SPMD partitioner keeps a sharded batch where it is.
    coordinates = xb.Op.concat_in_dim([iota(column, 0, dtype), column], 2)
    return xb.mkop(
        "Scatter",
        (full(values, 0, [planes, plane]).op, coordinates.op, values.reshape([planes, count]).op),
        computation=combiner(combine, values),
        inserted_window_dims=[0, 1],
        scatter_dims_to_operand_dims=[0, 1],
        index_vector_dim=2,
    ).reshape(shape)
