"""Adaptive average pooling at any output size.

A matrix product would be shorter, but its zero weights would spread a NaN over the whole row.
"""

from collections.abc import Sequence

from ..._xla.targets import Compiler
from ..builder.barrier import stored
from ..builder.hlo import Op, dtype_of
from ..builder.indexed import to_be_taken
from .avg import divide_by_counts, spread, sum_windows
from .axes import AdaptiveWindows, Axis, adaptive_axes
from .geometry import Geometry
from .uneven import sum_uneven, widen


def forward(compiler: Compiler, geometry: Geometry, input: Op) -> Op:
    axes = adaptive_axes(geometry)
    total = input
    for axis in _resized(axes):
        if axis.size % axis.windows == 0:
            total = sum_windows(widen(total), axis)
        else:
            total = total if total is input else stored(compiler, total)
            total = sum_uneven(compiler, total, axis.dim, AdaptiveWindows(axis.size, axis.windows))
    return stored(compiler, _divide(widen(total), axes).cast(dtype_of(input)))


def backward(compiler: Compiler, geometry: Geometry, grad_output: Op) -> Op:
    axes = adaptive_axes(geometry)
    share = _divide(widen(grad_output), axes)
    for axis in reversed(axes):
        if axis.size % axis.windows:
            # The windows that hold each element follow the same formula, with the sizes swapped.
            holders = AdaptiveWindows(axis.windows, axis.size)
            share = to_be_taken(compiler, stored(compiler, share), dtype_of(grad_output))
            share = sum_uneven(compiler, share, axis.dim, holders)
    even = [axis for axis in _resized(axes) if axis.size % axis.windows == 0]
    is_uneven = any(axis.size % axis.windows for axis in axes)
    share = stored(compiler, share) if is_uneven else share
    return (spread(compiler, share, even) if even else share).cast(dtype_of(grad_output))


def _resized(axes: Sequence[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis.windows != axis.size]


def _divide(op: Op, axes: Sequence[Axis]) -> Op:
    lengths = [(axis.dim, AdaptiveWindows(axis.size, axis.windows).length) for axis in axes]
    return divide_by_counts(op, lengths)
