"""Adaptive average pooling at any output size.

A matrix product would be shorter, but its zero weights would spread a NaN over the whole row.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from .._C import PoolGeometry
from .avg import divide_by_counts, spread, sum_windows, widen
from .axes import AdaptiveWindows, Axis, adaptive_axes
from .hlo import Op, combiner, constant, dtype_of, full, index_dtype, iota, shape_of
from .indexed import take
from .tables import along, clamp, table

# Longer windows are summed by one reduction, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 8


def forward(geometry: PoolGeometry, input: Op) -> Op:
    axes = adaptive_axes(geometry)
    total = widen(input)
    for axis in axes:
        if axis.size % axis.windows == 0:
            total = sum_windows(total, axis)
        else:
            total = _sum_uneven(total, axis.dim, AdaptiveWindows(axis.size, axis.windows))
    return _divide(total, axes).cast(dtype_of(input))


def backward(geometry: PoolGeometry, grad_output: Op) -> Op:
    axes = adaptive_axes(geometry)
    share = _divide(widen(grad_output), axes)
    for axis in reversed(axes):
        if axis.size % axis.windows:
            # The windows that hold each element follow the same formula, with the sizes swapped.
            share = _sum_uneven(share, axis.dim, AdaptiveWindows(axis.windows, axis.size))
    even = [axis for axis in axes if axis.size % axis.windows == 0]
    return spread(share, even).cast(dtype_of(grad_output))


def _divide(op: Op, axes: Sequence[Axis]) -> Op:
    return divide_by_counts(
        op, ((axis.dim, AdaptiveWindows(axis.size, axis.windows).length) for axis in axes)
    )


def _sum_uneven(op: Op, dim: int, windows: AdaptiveWindows) -> Op:
    """Reads as many taps as the longest window has, and drops those beyond a window's end."""
    dtype, taps = index_dtype(windows.size), windows.longest

    def masked(values: Op, keep: Op) -> Op:
        return keep.select(values, full(values, 0, shape_of(values)))

    def read(tap: int) -> Op:
        def position(window: Any) -> Any:
            return clamp(windows.start(window) + tap, 0, windows.stop(window) - 1)

        values = take(op, dim, table(op, windows.count, position, dtype))
        inside = along(
            values, dim, lambda window: clamp(windows.length(window) - tap, 0, 1), "pred"
        )
        return masked(values, inside)

    if taps <= _MOST_UNROLLED_TAPS:
        return functools.reduce(operator.add, map(read, range(taps)))
    grid = full(op, 0, [windows.count, taps], dtype)
    positions = along(grid, 0, windows.start) + iota(grid, 1, dtype)
    stops = along(grid, 0, windows.stop)
    values = take(op, dim, positions.min(stops - constant(grid, 1)))
    keep = (positions < stops).broadcast_in_dim(shape_of(values), [dim, dim + 1])
    return masked(values, keep).reduce(constant(op, 0), combiner(operator.add, op), [dim + 1])
