"""grid_sample in 2 and 3 dimensions. Channels go last, so that each read is one run of memory."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.barrier import stored
from ..builder.hlo import Op, constant, dtype_of, full_like, loop, move_dim, row_at, shape_of, where
from ..builder.indexed import scatter_by_row, take_by_row

BILINEAR, NEAREST, BICUBIC = range(3)
ZEROS, BORDER, REFLECTION = range(3)


class Sampling(NamedTuple):
    mode: int
    padding: int
    align_corners: bool


class _Tap(NamedTuple):
    """An element that each sample reads along one axis."""

    position: Op
    weight: Op
    slope: Op  # The weight's derivative by the grid's coordinate.


def _bounded(position: Op, slope: Op, size: int, sampling: Sampling) -> tuple[Op, Op]:
    if sampling.padding == ZEROS:
        return position, slope
    zero, last = constant(position, 0), constant(position, size - 1)
    if sampling.padding == REFLECTION and (span := size - sampling.align_corners):
        low = constant(position, 0 if sampling.align_corners else -0.5)
        period, distance = constant(position, 2 * span), hlo.absolute(position - low)
        rest = distance - (distance / period).floor() * period
        returns = rest > period - rest
        slope = where(returns ^ (position < low), -slope, slope)
        position = where(returns, period - rest, rest) + low
    is_inside = (position > zero) & (position < last)
    return where(position > zero, position.min(last), 0), where(is_inside, slope, 0)


def _nearest_even(position: Op) -> Op:
    below = position.floor()
    rest, half = position - below, constant(position, 0.5)
    is_odd = (below * half).floor() != below * half
    return below + ((rest > half) | ((rest == half) & is_odd)).cast(dtype_of(position))


def _cubic(distance: Op, is_near: bool) -> tuple[Op, Op]:
    """Returns the filter's weight and its derivative."""
    a, b, c, d = (1.25, -2.25, 0, 1) if is_near else (-0.75, 3.75, -6, 3)
    number = functools.partial(constant, distance)
    weight = ((number(a) * distance + number(b)) * distance + number(c)) * distance + number(d)
    return weight, (number(3 * a) * distance + number(2 * b)) * distance + number(c)


def _taps(coordinate: Op, size: int, sampling: Sampling) -> Iterator[_Tap]:
    one, scale = constant(coordinate, 1), (size - sampling.align_corners) / 2
    position = (coordinate + one) * constant(coordinate, scale)
    position -= constant(coordinate, 0 if sampling.align_corners else 0.5)
    slope = full_like(position, scale)
    if sampling.mode != BICUBIC:
        position, slope = _bounded(position, slope, size, sampling)
    first = position.floor()
    share = position - first
    if sampling.mode == NEAREST:
        yield _Tap(_nearest_even(position), full_like(position, 1), full_like(position, 0))
    elif sampling.mode == BILINEAR:
        yield _Tap(first, one - share, -slope)
        yield _Tap(first + one, share, slope)
    else:
        for offset in range(-1, 3):
            shift = constant(first, offset)
            weight, change = _cubic(hlo.absolute(shift - share), is_near=offset in (0, 1))
            tap, _ = _bounded(first + shift, slope, size, sampling)
            yield _Tap(tap, weight, change * (-slope if offset > 0 else slope))


class _Corners:
    """The elements that each sample reads. Its arrays are [corner, batch, sample]."""

    def __init__(self, compiler: Compiler, input: Op, grid: Op, sampling: Sampling) -> None:
        batch, _, *sizes = shape_of(input)
        flat = [batch, math.prod(shape_of(grid)[1:-1])]
        grid = stored(compiler, grid.cast(hlo.widened(dtype_of(grid))).reshape([*flat, len(sizes)]))
        self._axes = []
        for dim, size in enumerate(sizes):  # The grid names the last axis first.
            coordinate = _slice(grid, len(sizes) - 1 - dim, 2)
            taps = zip(*_taps(coordinate, size, sampling), strict=True)
            self._axes.append(_Tap(*(stored(compiler, hlo.stack(each, 0)) for each in taps)))
        self._shape = [*(shape_of(axis.weight)[0] for axis in self._axes), *flat]
        self.count = math.prod(self._shape[:-2])

        index = hlo.full(grid, 0, self._shape, hlo.index_dtype(batch, math.prod(sizes)))
        is_inside = index == index
        for dim, (axis, size) in enumerate(zip(self._axes, sizes, strict=True)):
            position = self._spread(axis.position, dim)
            is_inside &= (position >= constant(grid, 0)) & (position < constant(grid, size))
            index = index * constant(index, size) + position.cast(dtype_of(index))
        self.index = stored(compiler, where(is_inside, index, -1).reshape([self.count, *flat]))

    def _spread(self, taps: Op, dim: int) -> Op:
        rank = len(self._shape)
        return taps.broadcast_in_dim(self._shape, [dim, rank - 2, rank - 1])

    def weights(self, differentiated: int | None = None) -> Op:
        factors = (
            self._spread(axis.slope if dim == differentiated else axis.weight, dim)
            for dim, axis in enumerate(self._axes)
        )
        return functools.reduce(operator.mul, factors).reshape(shape_of(self.index))


def _slice(op: Op, position: int, dim: int) -> Op:
    shape = shape_of(op)
    return op.slice_in_dim(position, position + 1, dim).reshape(shape[:dim] + shape[dim + 1 :])


def _channels_last(compiler: Compiler, op: Op) -> Op:
    batch, channels, *sizes = shape_of(op)
    flat = op.cast(hlo.widened(dtype_of(op))).reshape([batch, channels, math.prod(sizes)])
    return stored(compiler, move_dim(flat, 1, 2))


def _over_channels(op: Op, like: Op) -> Op:
    return op.broadcast_in_dim(shape_of(like), [0, 1])


def _read(compiler: Compiler, pixels: Op, index: Op) -> Op:
    values = take_by_row(compiler, pixels, index)
    return where(_over_channels(index >= constant(index, 0), values), values, 0)


def grid_sample(compiler: Compiler, input: Op, grid: Op, sampling: Sampling) -> Op:
    pixels, corners = _channels_last(compiler, input), _Corners(compiler, input, grid, sampling)
    weights = stored(compiler, corners.weights())

    def term(corner: int) -> Op:
        values = _read(compiler, pixels, _slice(corners.index, corner, 0))
        return values * _over_channels(_slice(weights, corner, 0), values)

    samples = stored(compiler, hlo.total(map(term, range(corners.count))))
    shape = [*shape_of(input)[:2], *shape_of(grid)[1:-1]]
    return move_dim(samples, 2, 1).reshape(shape).cast(dtype_of(input))


def grid_sample_backward(
    compiler: Compiler, grad: Op, input: Op, grid: Op, sampling: Sampling
) -> tuple[Op, Op]:
    pixels, grad = _channels_last(compiler, input), _channels_last(compiler, grad)
    corners = _Corners(compiler, input, grid, sampling)

    def spread(corner: Op, by_pixel: Op, grad: Op, indices: Op, weights: Op) -> list[Op]:
        shares = grad * _over_channels(row_at(weights, corner), grad)
        by_pixel = scatter_by_row(compiler, by_pixel, row_at(indices, corner), shares)
        return [by_pixel, grad, indices, weights]

    def weigh(corner: Op, by_weight: Op, grad: Op, indices: Op, pixels: Op) -> list[Op]:
        values = _read(compiler, pixels, row_at(indices, corner))
        change = stored(compiler, hlo.reduce(values * grad, operator.add, 0, [2]))
        return [hlo.with_row(by_weight, corner, change), grad, indices, pixels]

    # Two loops, since a program seldom needs both.
    weights, shared = corners.weights(), (grad, corners.index)
    by_pixel, *_ = loop(corners.count, spread, [full_like(pixels, 0), *shared, weights])
    by_weight, *_ = loop(corners.count, weigh, [full_like(weights, 0), *shared, pixels])
    by_coordinate = [
        hlo.reduce(by_weight * corners.weights(dim), operator.add, 0, [0])
        for dim in reversed(range(shape_of(grid)[-1]))
    ]
    by_grid = full_like(grid, 0) if sampling.mode == NEAREST else hlo.stack(by_coordinate, 2)
    by_input = move_dim(by_pixel, 2, 1).reshape(shape_of(input)).cast(dtype_of(input))
    return by_input, by_grid.reshape(shape_of(grid)).cast(dtype_of(grid))
