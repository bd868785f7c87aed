"""Max pooling's backward without a scatter, which XLA's CPU backend runs on one core.

The input is cut into tiles of one stride. Each element is compared with the indices of the few
windows that reach its tile, so this is right only for indices that lie in their own window.
"""

import functools
import itertools
import math
import operator

from ..._C import PoolGeometry
from ..._xla.targets import Compiler
from ..builder.barrier import stored
from ..builder.hlo import Op, full, iota, pad
from .axes import ceil_div, spatial_dims

_LARGEST_PLANE = 1 << 24  # That f32 can number.
_MOST_WINDOWS = 9


def applies(compiler: Compiler, geometry: PoolGeometry) -> bool:
    """Whether the strides divide the input, and few windows reach each tile."""
    sizes = geometry.input_shape[-geometry.spatial_rank :]
    windows = math.prod(
        ceil_div(padding, stride) + (kernel - 1 - padding) // stride + 1
        for kernel, stride, padding in zip(
            geometry.kernel, geometry.stride, geometry.padding, strict=True
        )
    )
    # On the CPU device, a scatter is faster once strided windows overlap.
    most = 1 if max(geometry.stride) > 1 and compiler.is_exact else _MOST_WINDOWS
    divides = not any(map(operator.mod, sizes, geometry.stride))
    is_dense = max(geometry.dilation) == 1
    return windows <= most and divides and is_dense and math.prod(sizes) <= _LARGEST_PLANE


def max_pool_backward(
    compiler: Compiler, geometry: PoolGeometry, grad_output: Op, indices: Op
) -> Op:
    dims = spatial_dims(geometry)
    split, tiles, edges = geometry.input_shape[: dims.start], {}, {}
    shifts = []
    for i, dim in enumerate(dims):
        kernel, stride, padding = geometry.kernel[i], geometry.stride[i], geometry.padding[i]
        tiles[dim] = geometry.input_shape[dim] // stride
        split += [tiles[dim], stride]
        # Tile t is reached by the windows from t + first to t + last.
        first, last = ceil_div(padding - kernel + 1, stride), ceil_div(padding, stride)
        edges[dim] = (-first, tiles[dim] + last - geometry.output_shape[dim], 0)
        shifts.append(range(last - first + 1))

    indices = indices.cast("f32")
    indices, grad_output = pad(indices, -1, edges), pad(grad_output, 0, edges)
    plane = full(indices, 0, [math.prod(split[dims.start :])])
    positions = iota(plane, 0, "f32").reshape(split[dims.start :]).broadcast(split[: dims.start])

    def over_tiles(op: Op, shift: tuple[int, ...]) -> Op:
        for dim, start in zip(dims, shift, strict=True):
            op = op.slice_in_dim(start, start + tiles[dim], dim)
        return op.broadcast_in_dim(split, [*range(dims.start), *range(dims.start, len(split), 2)])

    zeros = full(grad_output, 0, split)
    terms = (
        (over_tiles(indices, shift) == positions).select(over_tiles(grad_output, shift), zeros)
        for shift in itertools.product(*shifts)
    )
    return stored(compiler, functools.reduce(operator.add, terms)).reshape(geometry.input_shape)
