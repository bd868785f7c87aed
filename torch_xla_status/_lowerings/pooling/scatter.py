"""The ops that write where pooling indices point: unpooling, and max pooling's backward."""

import math
import operator
from collections.abc import Sequence

from ..._C import PoolGeometry
from ..._xla.targets import Compiler
from ..builder import hlo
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


def last_writes(compiler: Compiler, geometry: PoolGeometry, input: Op, indices: Op) -> Op:
    """Returns each plane's values and indices, with 0 for a value that a later one overwrites."""
    shape, plane = geometry.input_shape, _planes(geometry, geometry.output_shape)[1]
    flat = [*shape[: -geometry.spatial_rank], _planes(geometry, shape)[1]]
    operands, last = (
        [_narrowed(indices, 1, plane).reshape(flat), input.reshape(flat)],
        len(flat) - 1,
    )
    index, values = hlo.sort(operands, lambda first, second, *_: first < second, last)
    is_last = index != hlo.pad(index, -1, {last: (-1, 1, 0)})
    inside = index.clamp(constant(index, 0), constant(index, plane - 1))
    return hlo.where(is_last & (index == inside), values, 0), inside.cast("s64")


def _narrowed(indices: Op, planes: int, plane: int) -> Op:
    """An index outside its plane stays outside."""
    indices = indices.cast("s64")
    inside = indices.clamp(constant(indices, -1), constant(indices, plane))
    return inside.cast(index_dtype(planes, plane))


def _planes(geometry: PoolGeometry, shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[: -geometry.spatial_rank]), math.prod(shape[-geometry.spatial_rank :])]


def _scatter(
    compiler: Compiler, values: Op, indices: Op, shape: Sequence[int], combine: Combine
) -> Op:
    """Scatters into zeros, plane by plane. An index outside its plane is dropped."""
    planes, plane = shape[:2]
    count = math.prod(shape_of(values)) // planes
    index = _narrowed(indices, planes, plane).reshape([planes, count])
    zeros = full(values, 0, shape)
    return scatter_by_row(compiler, zeros, index, values.reshape([planes, count]), combine)
