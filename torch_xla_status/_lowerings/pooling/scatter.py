"""The ops that write where pooling indices point: unpooling, and max pooling's backward."""

import math
import operator

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.barrier import stored
from ..builder.hlo import Combine, Op, constant, dtype_of, full, index_dtype, iota, shape_of
from ..builder.indexed import scatter_by_row, scatter_flat
from .geometry import Geometry


def max_pool_backward(compiler: Compiler, geometry: Geometry, grad_output: Op, indices: Op) -> Op:
    add = operator.or_ if dtype_of(grad_output) == "pred" else operator.add
    return _scatter(compiler, geometry.dims, grad_output, indices, geometry.input_shape, add)


def max_unpool(compiler: Compiler, geometry: Geometry, input: Op, indices: Op) -> Op:
    return _scatter(compiler, geometry.dims, input, indices, geometry.output_shape, _last)


def last_writes(compiler: Compiler, geometry: Geometry, input: Op, indices: Op) -> Op:
    """Returns each plane's values and indices, with 0 for a value that a later one overwrites."""
    dim = geometry.dims.start
    plane = math.prod(geometry.output_shape[dim:])
    flat = [*geometry.input_shape[:dim], math.prod(geometry.sizes)]
    operands = [_narrowed(indices, plane, index_dtype(plane)).reshape(flat), input.reshape(flat)]
    index, values = hlo.sort(operands, lambda first, second, *_: first < second, dim)
    is_last = index != hlo.pad(index, -1, {dim: (-1, 1, 0)})
    inside = index.clamp(constant(index, 0), constant(index, plane - 1))
    return hlo.where(is_last & (index == inside), values, 0), inside.cast("s64")


def _last(old: Op, new: Op) -> Op:
    return new


def _narrowed(indices: Op, plane: int, dtype: str) -> Op:
    """An index outside its plane becomes -1."""
    indices = indices.cast("s64")
    is_inside = (indices >= constant(indices, 0)) & (indices < constant(indices, plane))
    return hlo.where(is_inside, indices.cast(dtype), -1)


def _scatter(
    compiler: Compiler, dims: range, values: Op, indices: Op, shape: list[int], combine: Combine
) -> Op:
    """Scatters into zeros, plane by plane. An index outside its plane is dropped."""
    planes, plane = math.prod(shape[: dims.start]), math.prod(shape[dims.start : dims.stop])
    if not compiler.is_one_cpu:
        rows = [planes, math.prod(shape_of(values)) // planes]
        index = _narrowed(indices, plane, index_dtype(planes, plane)).reshape(rows)
        zeros = full(values, 0, [planes, plane])
        return scatter_by_row(compiler, zeros, index, values.reshape(rows), combine).reshape(shape)
    # Worked out before any reshape, which would cost a division for each element.
    index = _narrowed(indices, plane, index_dtype(math.prod(shape)))
    position = index * constant(index, math.prod(shape[dims.stop :]))
    for dim in (dim for dim in range(len(shape)) if dim not in dims):
        position += iota(index, dim, dtype_of(index)) * constant(index, math.prod(shape[dim + 1 :]))
    position = stored(compiler, hlo.where(index < constant(index, 0), -1, position))
    zeros = full(values, 0, [math.prod(shape)])
    return scatter_flat(zeros, position, values, combine).reshape(shape)
