"""Interpolation, one axis at a time. The backward is made from the forward's table of taps."""

import functools
import operator
from typing import NamedTuple

import numpy as np

from .hlo import Op, constant, dtype_of, is_integral, pad, reduce, shape_of, take, widened

# More taps than this are summed by one reduction, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 8


class Axis(NamedTuple):
    old: int
    new: int
    scale: float | None
    is_linear: bool
    align_corners: bool = False


class _Taps(NamedTuple):
    """For each element of the result, the positions that it reads and their weights."""

    positions: np.ndarray
    weights: np.ndarray


def _taps(axis: Axis, real: type[np.floating]) -> _Taps:
    """Rounds as CPU does, since that decides which element a sample on a border reads."""
    old, new, scale = axis.old, axis.new, axis.scale
    if not axis.is_linear:
        step = np.float32(1 / scale if scale and new != 2 * old else old / new)
        source = np.arange(new, dtype=np.float32) * step
        return _Taps(np.minimum(source.astype(np.int64), old - 1)[:, None], np.ones((new, 1)))
    if axis.align_corners:
        source = np.arange(new, dtype=real) * real((old - 1) / (new - 1) if new > 1 else 0)
    else:
        step = real(1 / scale if scale else old / new)
        source = np.maximum((np.arange(new, dtype=real) + real(0.5)) * step - real(0.5), 0)
    first = np.minimum(source.astype(np.int64), old - 1)
    share = np.clip(source - first.astype(real), 0, 1)
    return _Taps(
        np.stack([first, np.minimum(first + 1, old - 1)], 1), np.stack([1 - share, share], 1)
    )


def _transposed(taps: _Taps, old: int) -> _Taps:
    """Lists for each position who reads it. Short rows read one past the end, with no weight."""
    new, width = taps.positions.shape
    order = np.argsort(taps.positions, axis=None, kind="stable")
    rows = taps.positions.ravel()[order]
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shape = (old, columns.max() + 1)
    result = _Taps(np.full(shape, new), np.zeros(shape))
    result.positions[rows, columns] = order // width
    result.weights[rows, columns] = taps.weights.ravel()[order]
    return result


def _blend(op: Op, dim: int, taps: _Taps) -> Op:
    if taps.positions.max() == shape_of(op)[dim]:
        op = pad(op, 0, {dim: (0, 1, 0)})

    def read(positions: np.ndarray, weights: np.ndarray) -> Op:
        values = take(op, dim, constant(op, positions.tolist(), "s32"))
        if (weights == 1).all():
            return values
        dims = list(range(dim, dim + weights.ndim))
        return values * constant(op, weights.tolist()).broadcast_in_dim(shape_of(values), dims)

    if taps.positions.shape[1] > _MOST_UNROLLED_TAPS:
        return reduce(read(*taps), operator.add, 0, [dim + 1])
    return functools.reduce(operator.add, map(read, taps.positions.T, taps.weights.T))


def resample(input: Op, axes: tuple[Axis, ...], backward: bool) -> Op:
    dtype = dtype_of(input)
    rounds = is_integral(dtype) and axes[0].is_linear
    values = input.cast("f32" if rounds else widened(dtype))
    # The last axis is the slowest to gather along, so it goes while the tensor is small.
    grows = (axes[-1].new > axes[-1].old) != backward
    for dim, axis in sorted(enumerate(axes, 2), reverse=grows or rounds):
        if axis.old == axis.new:
            continue  # CPU copies, whatever the scale.
        taps = _taps(axis, np.float64 if dtype == "f64" else np.float32)
        values = _blend(values, dim, _transposed(taps, axis.old) if backward else taps)
        if rounds:
            values = (values + constant(values, 0.5)).floor()
    return values.cast(dtype)
