"""The ops that write where pooling indices point: unpooling, and max pooling's backward."""

import math
import operator
from collections.abc import Sequence

from ..._C import PoolGeometry
from ..._xla.targets import Compiler
from ..builder.hlo import Combine, Op, constant, dtype_of, full, index_dtype, shape_of
from ..builder.indexed import scatter_by_row


def max_pool_backward(
    compiler: Compiler, geometry: PoolGeometry, grad_output: Op, indices: Op
) -> Op:
    add = operator.or_ if dtype_of(grad_output) == "pred" else operator.add
    shape = geometry.input_shape
    return _scatter(compiler, grad_output, indices, _planes(geometry, shape), add).reshape(shape)


def max_unpool(compiler: Compiler, geometry: PoolGeometry, input: Op, indices: Op) -> Op:
    shape = geometry.output_shape
    # The extra dimension keeps XLA from sharing these zeros with the backward's, at two copies.
    planes = [*_planes(geometry, shape), 1]
    return _scatter(compiler, input, indices, planes, lambda _, new: new).reshape(shape)


def _planes(geometry: PoolGeometry, shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[: -geometry.spatial_rank]), math.prod(shape[-geometry.spatial_rank :])]


def _scatter(
    compiler: Compiler, values: Op, indices: Op, shape: Sequence[int], combine: Combine
) -> Op:
    """Scatters into zeros, plane by plane. An index outside its plane is dropped."""
    planes, plane = shape[:2]
    count = math.prod(shape_of(values)) // planes
    dtype = index_dtype(planes, plane)
    indices = indices.cast("s64")
    inside = indices.clamp(constant(indices, -1), constant(indices, plane))
    index = inside.cast(dtype).reshape([planes, count])
    zeros = full(values, 0, shape)
    return scatter_by_row(compiler, zeros, index, values.reshape([planes, count]), combine)
