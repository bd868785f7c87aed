"""Which elements each sample of an interpolation reads, along one axis, and with what weights.

Positions are rounded as CPU rounds them, since that decides what a sample on a border reads.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Real = type[np.floating[Any]]


class Taps(NamedTuple):
    """A row for each element of the result."""

    positions: np.ndarray
    weights: np.ndarray


class Axis(NamedTuple):
    sample: Callable[["Axis", Real], Taps]
    old: int
    new: int
    scale: float | None
    align_corners: bool = False

    def step(self, real: Real) -> np.floating[Any]:
        if self.align_corners:
            return real((self.old - 1) / (self.new - 1) if self.new > 1 else 0)
        return real(1 / self.scale if self.scale and self.scale > 0 else self.old / self.new)

    @property
    def width(self) -> float:
        """About how many elements a sample reads."""
        if self.sample not in (linear_antialiased, cubic_antialiased):
            return 4
        unscaled = 2 if self.sample is linear_antialiased else 4
        return unscaled * max(float(self.step(np.float64)), 1)

    def centers(self, real: Real) -> np.ndarray:
        """The product is not rounded before the sum, as in CPU's fused multiply-add."""
        margin = 0 if self.align_corners else 0.5
        samples = (np.arange(self.new, dtype=real) + real(margin)).astype(float)
        return (samples * float(self.step(real)) - margin).astype(real)

    def reading(self, positions: np.ndarray, weights: np.ndarray) -> Taps:
        return Taps(positions.clip(0, self.old - 1).astype(np.int64), weights)


def _one_tap(axis: Axis, source: np.ndarray) -> Taps:
    return axis.reading(np.floor(source.astype(np.float32))[:, None], np.ones((axis.new, 1)))


def nearest(axis: Axis, real: Real) -> Taps:
    return _one_tap(axis, np.arange(axis.new) * float(axis.step(real)))


def nearest_exact(axis: Axis, real: Real) -> Taps:
    return _one_tap(axis, (np.arange(axis.new) + 0.5) * float(axis.step(real)))


def _split(axis: Axis, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the element at or before each sample, and the way from there, as columns."""
    first = np.minimum(np.floor(source), axis.old - 1)
    return first.astype(np.int64)[:, None], (source - first).clip(0, 1)[:, None]


def linear(axis: Axis, real: Real) -> Taps:
    first, share = _split(axis, np.maximum(axis.centers(real), 0))
    return axis.reading(first + np.arange(2), np.hstack([1 - share, share]))


def linear_of_bytes(axis: Axis, real: Real) -> Taps:
    """CPU weighs uint8 in fixed point, with as many bits as keep the largest weight in an int16."""
    positions, weights = linear(axis, np.float64)
    weights[positions[:, 0] == positions[:, 1]] = 1, 0
    unit = 2**15 if weights.max() * 2**15 + 0.5 < 2**15 else 2**14
    return Taps(positions, np.floor(weights * unit + 0.5) / unit)


def _cubic_filter(distance: np.ndarray, slope: float) -> np.ndarray:
    near = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    far = slope * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


def cubic(axis: Axis, real: Real) -> Taps:
    first, share = _split(axis, axis.centers(real))
    offsets = np.arange(-1, 3)
    return axis.reading(first + offsets, _cubic_filter(abs(offsets - share), -0.75))


def _antialiased(
    axis: Axis, real: Real, radius: int, weigh: Callable[[np.ndarray], np.ndarray]
) -> Taps:
    """Widens the filter by the step. A short row reads one past the end, with no weight."""
    step = float(axis.step(real))
    reach = radius * max(step, 1)
    centers = ((np.arange(axis.new) + 0.5) * step).astype(real)[:, None]
    start = (centers - real(reach) + 0.5).astype(np.int64).clip(0, None)
    stop = (centers + real(reach) + 0.5).astype(np.int64).clip(None, axis.old)
    positions = start + np.arange(np.clip((stop - start).max(), 1, 2 * math.ceil(reach) + 1))
    weights = weigh(abs(positions - centers + 0.5) / max(step, 1)) * (positions < stop)
    sums = weights.sum(1, keepdims=True)
    return Taps(np.where(positions < stop, positions, axis.old), weights / np.where(sums, sums, 1))


def linear_antialiased(axis: Axis, real: Real) -> Taps:
    return _antialiased(axis, real, 1, lambda distance: np.maximum(1 - distance, 0))


def cubic_antialiased(axis: Axis, real: Real) -> Taps:
    return _antialiased(axis, real, 2, lambda distance: _cubic_filter(distance, -0.5))


def _transposed(taps: Taps, old: int) -> Taps:
    """Lists for each position who reads it. Short rows read one past the end, with no weight."""
    new, width = taps.positions.shape
    order = np.argsort(taps.positions, axis=None, kind="stable")
    order = order[: np.count_nonzero(taps.positions < old)]
    rows = taps.positions.ravel()[order]
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shape = (old, columns.max(initial=0) + 1)
    result = Taps(np.full(shape, new), np.zeros(shape))
    result.positions[rows, columns] = order // width
    result.weights[rows, columns] = taps.weights.ravel()[order]
    return result


def taps_of(axis: Axis, is_double: bool, backward: bool) -> Taps:
    taps = axis.sample(axis, np.float64 if is_double else np.float32)
    return _transposed(taps, axis.old) if backward else taps
