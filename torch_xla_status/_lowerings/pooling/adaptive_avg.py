"""Adaptive average pooling at any output size.

A matrix product would be shorter, but its zero weights would spread a NaN over the whole row.
"""

from collections.abc import Sequence

from ..._C import PoolGeometry
from ..._xla.targets import Compiler
from ..builder.barrier import stored
from ..builder.hlo import Op, dtype_of
from .avg import divide_by_counts, spread, sum_windows, widen
from .axes import AdaptiveWindows, Axis, adaptive_axes
from .uneven import sum_uneven


def forward(compiler: Compiler, geometry: PoolGeometry, input: Op) -> Op:
    axes = adaptive_axes(geometry)
    total = widen(input)
    for axis in axes:
        if axis.size % axis.windows == 0:
            total = sum_windows(total, axis)
        else:
            total = total if axis is axes[0] else stored(compiler, total)
            total = sum_uneven(compiler, total, axis.dim, AdaptiveWindows(axis.size, axis.windows))
    return stored(compiler, _divide(total, axes).cast(dtype_of(input)))


def backward(compiler: Compiler, geometry: PoolGeometry, grad_output: Op) -> Op:
    axes = adaptive_axes(geometry)
    share = _divide(widen(grad_output), axes)
    for axis in reversed(axes):
        if axis.size % axis.windows:
            # The windows that hold each element follow the same formula, with the sizes swapped.
            holders = AdaptiveWindows(axis.windows, axis.size)
            share = sum_uneven(compiler, stored(compiler, share), axis.dim, holders)
    even = [axis for axis in axes if axis.size % axis.windows == 0]
    share = share if len(even) == len(axes) else stored(compiler, share)
    return spread(compiler, share, even).cast(dtype_of(grad_output))


def _divide(op: Op, axes: Sequence[Axis]) -> Op:
    lengths = [(axis.dim, AdaptiveWindows(axis.size, axis.windows).length) for axis in axes]
    return divide_by_counts(op, lengths)
