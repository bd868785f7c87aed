"""Max pooling's backward, for indices that lie in their own windows."""

import itertools
import math
import operator
from typing import Any

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.hlo import Op, constant, dtype_of, full, iota, shape_of, where
from ..builder.indexed import scatter_by_row, take
from ..builder.tables import along, clamp, table
from . import scatter, tiled
from .axes import AdaptiveWindows, adaptive_axes, window_axes
from .geometry import Geometry

# More terms than this are left to a scatter, which keeps the graph's size bounded.
_MOST_TERMS = 128


def by_searching(compiler: Compiler, geometry: Geometry, grad_output: Op, input: Op) -> Op:
    """Finds the maxima again, as stock does, but stops at the last NaN."""
    axes = window_axes(geometry) if geometry.kernel else adaptive_axes(geometry)
    # A TPU wants two dimensions without a window.
    batch = [1] * (len(geometry.dims) + 2 - len(geometry.input_shape))
    grad_output, input = (op.broadcast(batch) for op in (grad_output, input))
    result = input.select_and_scatter_with_general_padding(
        grad_output,
        constant(grad_output, 0),
        [1, 1, *(axis.taps for axis in axes)],
        [1, 1, *(axis.stride for axis in axes)],
        lambda old, new: (old >= new) | ((old != old) & (new == new)),
        operator.add,
        [(0, 0), (0, 0), *((axis.before, max(axis.after, 0)) for axis in axes)],
    )
    return result.reshape(geometry.input_shape)


def by_indices(compiler: Compiler, geometry: Geometry, grad_output: Op, indices: Op) -> Op:
    if tiled.applies(compiler, geometry):
        return tiled.max_pool_backward(compiler, geometry, grad_output, indices)
    if compiler.is_accelerator and math.prod(a.taps for a in window_axes(geometry)) <= _MOST_TERMS:
        return _tap_by_tap(geometry, grad_output, indices)
    return scatter.max_pool_backward(compiler, geometry, grad_output, indices)


def _tap_by_tap(geometry: Geometry, grad_output: Op, indices: Op) -> Op:
    """Adds, for each tap, the gradients of the windows in which it won."""
    axes = window_axes(geometry)
    indices = indices.cast(hlo.index_dtype(math.prod(a.before + a.size + a.after for a in axes)))
    grad = grad_output.cast(hlo.widened(dtype_of(grad_output)))

    def term(taps: tuple[int, ...]) -> Op:
        index, edges = hlo.full_like(indices, 0), {}
        for axis, tap in zip(axes, taps, strict=True):
            first = tap * axis.dilation - axis.before
            position = iota(index, axis.dim, dtype_of(index)) * constant(index, axis.stride)
            index = index * constant(index, axis.size) + position + constant(index, first)
            last = first + (axis.windows - 1) * axis.stride
            edges[axis.dim] = (first, axis.size - 1 - last, axis.stride - 1)
        return hlo.pad(where(index == indices, grad, 0), 0, edges)

    terms = map(term, itertools.product(*(range(axis.taps) for axis in axes)))
    return hlo.total(terms).cast(dtype_of(grad_output))


def adaptive(compiler: Compiler, geometry: Geometry, grad_output: Op, indices: Op) -> Op:
    """An accelerator compares each row with the indices of the few rows of windows that hold it."""
    *outer, last = geometry.dims
    shape = geometry.input_shape
    # The windows that hold each element follow the same formula, with the sizes swapped.
    holders = {dim: AdaptiveWindows(geometry.output_shape[dim], shape[dim]) for dim in outer}
    if not compiler.is_accelerator or math.prod(h.longest for h in holders.values()) > _MOST_TERMS:
        return scatter.max_pool_backward(compiler, geometry, grad_output, indices)

    rows = math.prod(shape[:last])
    result = full(grad_output, 0, [rows, shape[last]], hlo.widened(dtype_of(grad_output)))
    indices = indices.cast(hlo.index_dtype(rows, math.prod(shape[outer[0] :])))
    for taps in itertools.product(*(range(each.longest) for each in holders.values())):
        grad, index = grad_output, indices
        for (dim, windows), tap in zip(holders.items(), taps, strict=True):
            grad, index = _of_holder(compiler, grad, index, dim, windows, tap)
            step = constant(index, geometry.plane_stride(dim))
            index -= iota(index, dim, dtype_of(index)) * step
        flat = [rows, shape_of(grad)[last]]
        grad = grad.cast(dtype_of(result))
        result = scatter_by_row(compiler, result, index.reshape(flat), grad.reshape(flat))
    return result.reshape(shape).cast(dtype_of(grad_output))


def _of_holder(
    compiler: Compiler, grad: Op, index: Op, dim: int, holders: AdaptiveWindows, tap: int
) -> tuple[Op, Op]:
    """Reads one of the windows that hold each position of `dim`. A missing one has no gradient."""

    def window(position: Any) -> Any:
        return clamp(holders.start(position) + tap, 0, holders.size - 1)

    chosen = table(grad, holders.count, window, hlo.index_dtype(holders.size))
    grad, index = (take(compiler, op, dim, chosen) for op in (grad, index))
    exists = along(grad, dim, lambda position: clamp(holders.length(position) - tap, 0, 1), "pred")
    return where(exists, grad, 0), index
