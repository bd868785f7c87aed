"""Adaptive average pooling at any output size.

A matrix product would be shorter, but its zero weights would spread a NaN over the whole row.
"""

import functools
import operator
from collections.abc import Sequence

from .._C import PoolGeometry
from .avg import divide_by_counts, spread, sum_windows, widen
from .axes import Axis, adaptive_axes, adaptive_ranges
from .hlo import Op, along, combiner, constant, dtype_of, full, shape_of, take

# Longer windows are summed by one reduction, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 8


def forward(geometry: PoolGeometry, input: Op) -> Op:
    axes = adaptive_axes(geometry)
    total = widen(input)
    for axis in axes:
        if axis.size % axis.windows == 0:
            total = sum_windows(total, axis)
        else:
            total = _sum_ranges(total, axis.dim, adaptive_ranges(axis.size, axis.windows))
    return _divide(total, axes).cast(dtype_of(input))


def backward(geometry: PoolGeometry, grad_output: Op) -> Op:
    axes = adaptive_axes(geometry)
    share = _divide(widen(grad_output), axes)
    for axis in reversed(axes):
        if axis.size % axis.windows:
            # The windows that hold each element follow the same formula, with the sizes swapped.
            share = _sum_ranges(share, axis.dim, adaptive_ranges(axis.windows, axis.size))
    even = [axis for axis in axes if axis.size % axis.windows == 0]
    return spread(share, even).cast(dtype_of(grad_output))


def _divide(op: Op, axes: Sequence[Axis]) -> Op:
    return divide_by_counts(
        op, ((axis.dim, list(map(len, adaptive_ranges(axis.size, axis.windows)))) for axis in axes)
    )


def _sum_ranges(op: Op, dim: int, ranges: Sequence[range]) -> Op:
    taps = range(max(map(len, ranges)))
    positions = [[span[min(tap, len(span) - 1)] for tap in taps] for span in ranges]
    inside = [[tap < len(span) for tap in taps] for span in ranges]

    def masked(values: Op, keep: Op) -> Op:
        return keep.select(values, full(values, 0, shape_of(values)))

    if len(taps) > _MOST_UNROLLED_TAPS:
        values = take(op, dim, positions)
        keep = constant(op, inside, "pred").broadcast_in_dim(shape_of(values), [dim, dim + 1])
        return masked(values, keep).reduce(constant(op, 0), combiner(operator.add, op), [dim + 1])
    terms = []
    for tap in taps:
        values = take(op, dim, [row[tap] for row in positions])
        terms.append(masked(values, along(values, [row[tap] for row in inside], dim, "pred")))
    return functools.reduce(operator.add, terms)
