"""Max pooling's backward without a scatter, which XLA's CPU backend runs on one core.

The input is cut into tiles of one stride. Each element is compared with the indices of the few
windows that reach its tile, so this is right only for indices that lie in their own window.
"""

import functools
import itertools
import math
import operator

from ..._xla.targets import Compiler
from ..builder.barrier import stored
from ..builder.hlo import Op, full, iota, pad
from .axes import ceil_div
from .geometry import Geometry

_LARGEST_PLANE = 1 << 24  # That f32 can number.
_MOST_WINDOWS = 9


def applies(compiler: Compiler, geometry: Geometry) -> bool:
    """Whether few windows reach each tile."""
    steps = zip(geometry.kernel, geometry.stride, geometry.padding, strict=True)
    windows = math.prod(ceil_div(p, s) + (k - 1 - p) // s + 1 for k, s, p in steps)
    # On the CPU device, a scatter is faster once strided windows overlap along the last dimension.
    is_slow = max(geometry.stride) > 1 and not (compiler.is_accelerator or geometry.trailing)
    tiles_fit = all(map(operator.le, geometry.stride, geometry.sizes))
    is_dense = max(geometry.dilation) == 1 and math.prod(geometry.sizes) <= _LARGEST_PLANE
    return windows <= (1 if is_slow else _MOST_WINDOWS) and tiles_fit and is_dense


def max_pool_backward(compiler: Compiler, geometry: Geometry, grad_output: Op, indices: Op) -> Op:
    dims = geometry.dims
    split, tiles, edges = geometry.input_shape[: dims.start], {}, {}
    shifts = []
    for i, dim in enumerate(dims):
        kernel, stride, padding = geometry.kernel[i], geometry.stride[i], geometry.padding[i]
        tiles[dim] = ceil_div(geometry.input_shape[dim], stride)
        split += [tiles[dim], stride]
        # Tile t is reached by the windows from t + first to t + last.
        first, last = ceil_div(padding - kernel + 1, stride), ceil_div(padding, stride)
        edges[dim] = (-first, tiles[dim] + last - geometry.output_shape[dim], 0)
        shifts.append(range(last - first + 1))

    indices = indices.cast("f32")
    indices, grad_output = pad(indices, -1, edges), pad(grad_output, 0, edges)
    spatial = range(dims.start, len(split))
    whole = [tiles[dim] * stride for dim, stride in zip(dims, geometry.stride, strict=True)]
    overhang = {i: (0, whole[i] - size, 0) for i, size in enumerate(geometry.sizes)}
    plane = iota(full(indices, 0, [math.prod(geometry.sizes)]), 0, "f32").reshape(geometry.sizes)
    plane = pad(plane, -1, overhang).reshape(split[dims.start :])
    split += geometry.trailing
    positions = plane.broadcast_in_dim(split, list(spatial))

    def over_tiles(op: Op, shift: tuple[int, ...]) -> Op:
        for dim, start in zip(dims, shift, strict=True):
            op = op.slice_in_dim(start, start + tiles[dim], dim)
        return op.broadcast_in_dim(split, [d for d in range(len(split)) if d not in spatial[1::2]])

    zeros = full(grad_output, 0, split)
    terms = (
        (over_tiles(indices, shift) == positions).select(over_tiles(grad_output, shift), zeros)
        for shift in itertools.product(*shifts)
    )
    result = stored(compiler, functools.reduce(operator.add, terms))
    result = result.reshape([*split[: dims.start], *whole, *geometry.trailing])
    return result.slice([0] * len(geometry.input_shape), geometry.input_shape)
