"""Average pooling, as one sum for each dimension."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from ..._xla.targets import Compiler
from ..builder.barrier import stored
from ..builder.hlo import Op, constant, dtype_of, pad, reduce_window, shape_of
from ..builder.tables import Formula, along, clamp
from .axes import Axis, Holders, window_axes
from .geometry import Geometry
from .uneven import sum_uneven, widen

_ONE_PASS_TAPS = 16


def forward(compiler: Compiler, geometry: Geometry, input: Op) -> Op:
    total = widen(input)
    for axis in window_axes(geometry):
        total = sum_windows(total, axis)
    return _divide(total, geometry).cast(dtype_of(input))


def backward(compiler: Compiler, geometry: Geometry, grad_output: Op) -> Op:
    share = _divide(widen(grad_output), geometry)
    return spread(compiler, share, window_axes(geometry)).cast(dtype_of(grad_output))


def sum_windows(op: Op, axis: Axis) -> Op:
    padded = pad(op, 0, axis.edges)
    return reduce_window(padded, operator.add, 0, {axis.dim: (axis.taps, axis.stride)})


def spread(compiler: Compiler, op: Op, axes: Sequence[Axis]) -> Op:
    """Gives each input element the sum of the windows that hold it."""
    if all(axis.stride == 1 for axis in axes) and math.prod(a.taps for a in axes) <= _ONE_PASS_TAPS:
        margins = {a.dim: (a.taps - 1 - a.before, a.taps - 1 - a.after, 0) for a in axes}
        windows = {axis.dim: (axis.taps, 1) for axis in axes}
        return reduce_window(pad(op, 0, margins), operator.add, 0, windows)
    if compiler.is_one_cpu and any(axis.overlaps and axis.stride > 1 for axis in axes):
        # It is slow to sum an array that has been padded between its elements.
        for axis in reversed(axes):
            holders = Holders(axis.windows, axis.size, axis)
            op = sum_uneven(compiler, stored(compiler, op), axis.dim, holders)
        return stored(compiler, op)
    repeats, edges = {}, {}
    for axis in reversed(axes):
        # Runs of this many elements lie in the same windows: each is computed once, then repeated.
        run = math.gcd(axis.taps, axis.stride) if axis.overlaps else axis.taps
        before, after = axis.before, axis.after
        if axis.overlaps:
            taps, stride = axis.taps // run, axis.stride // run
            # Padding that is never computed needs no pass to crop it.
            skip_before, skip_after = (max(edge, 0) // run for edge in (before, after))
            op = pad(op, 0, {axis.dim: (taps - 1 - skip_before, taps - 1 - skip_after, stride - 1)})
            op = reduce_window(op, operator.add, 0, {axis.dim: (taps, 1)})
            before, after = before - skip_before * run, after - skip_after * run
        repeats[axis.dim], edges[axis.dim] = run, (-before, -after, 0)
    op = _repeat(op, repeats)
    for axis in axes:
        if axis.stride > axis.taps and axis.windows > 1:
            op = _insert_gaps(op, axis)
    return pad(op, 0, edges)


def _repeat(op: Op, times: dict[int, int]) -> Op:
    shape = shape_of(op)
    split: list[int] = []
    kept = []
    for dim, size in enumerate(shape):
        kept.append(len(split))
        split += [size, times[dim]] if times.get(dim, 1) > 1 else [size]
    merged = [size * times.get(dim, 1) for dim, size in enumerate(shape)]
    return op.broadcast_in_dim(split, kept).reshape(merged)


def _insert_gaps(op: Op, axis: Axis) -> Op:
    """Puts zeros between the windows, for the elements that the stride skips."""
    shape, gap = shape_of(op), axis.stride - axis.taps
    outer, inner = shape[: axis.dim], shape[axis.dim + 1 :]
    op = pad(op.reshape([*outer, axis.windows, axis.taps, *inner]), 0, {axis.dim + 1: (0, gap, 0)})
    joined = op.reshape([*outer, axis.windows * axis.stride, *inner])
    return pad(joined, 0, {axis.dim: (0, -gap, 0)})


def divide_by_counts(op: Op, counts: Iterable[tuple[int, Formula]]) -> Op:
    """Divides by the product of one count for each position of each dimension."""
    first, *rest = (along(op, dim, count) for dim, count in counts)
    return op / math.prod(rest, start=first)


def _divide(op: Op, geometry: Geometry) -> Op:
    if geometry.divisor_override:
        return op / constant(op, geometry.divisor_override)

    def count_along(i: int, size: int) -> Formula:
        padding, kernel = geometry.padding[i], geometry.kernel[i]
        margin = padding if geometry.count_include_pad else 0

        def count(window: Any) -> Any:
            start, edges = window * geometry.stride[i] - padding, (-margin, size + margin)
            return clamp(start + kernel, *edges) - clamp(start, *edges)

        return count

    dims = enumerate(geometry.dims)
    return divide_by_counts(op, [(d, count_along(i, geometry.input_shape[d])) for i, d in dims])
