"""Max pooling with CPU's choices: the first of equal maxima, and the last NaN.

XLA's `max` drops NaN on CPU, so everything here compares and selects.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from torch_xla.core import xla_builder as xb

from .._C import PoolGeometry
from .axes import AdaptiveWindows, Axis, adaptive_axes, ceil_div, plane_stride, window_axes
from .hlo import (
    Op,
    constant,
    dtype_of,
    full,
    index_dtype,
    iota,
    lowest,
    pad,
    reduce_window,
    shape_of,
)
from .indexed import take
from .tables import along, table

# A window up to this size is one pass over its taps. A larger one is a pass for each dimension,
# in rounds of at most _ROUND_TAPS, so the graph grows with the logarithm of the kernel.
_ONE_PASS_TAPS = 9
_ROUND_TAPS = 8
# From this many elements on, a padded copy costs more than searching the borders apart.
_LARGE_INPUT = 1 << 21


class _Best(NamedTuple):
    """Running maxima, and how far each lies from the start of its window."""

    value: Op
    offset: Op


def values(geometry: PoolGeometry, input: Op) -> Op:
    axes = window_axes(geometry)
    best = _comparable(input)
    if any(axis.dilation > 1 for axis in axes):
        return _search(geometry, best, axes).value.cast(dtype_of(input))
    # Overlapping windows share the work of the earlier dimensions.
    passes = [[axis] for axis in axes] if any(axis.overlaps for axis in axes) else [axes]
    floor = lowest(dtype_of(best))
    for group in passes:
        best = reduce_window(
            _pad(best, group),
            lambda old, new: (new != new).select(new, (new > old).select(new, old)),
            floor,
            {axis.dim: (axis.taps, axis.stride) for axis in group},
        )
    return best.cast(dtype_of(input))


def with_indices(geometry: PoolGeometry, input: Op) -> Op:
    axes = window_axes(geometry)
    value, offset = _search(geometry, _comparable(input), axes)
    start = first_inside = full(offset, 0, shape_of(offset))
    for axis, padding, spacing in zip(axes, geometry.padding, geometry.dilation, strict=True):
        step = constant(offset, plane_stride(geometry, axis.dim))
        position = iota(offset, axis.dim, dtype_of(offset)) * constant(offset, axis.stride)
        start += (position - constant(offset, axis.before)) * step
        # Where the window starts in the padding, this is its first tap past it.
        position -= constant(offset, padding)
        dilation = constant(offset, spacing)
        first_inside += position.max((position % dilation + dilation) % dilation) * step
    indices = start + offset
    if any(geometry.padding):
        # Padding ties with the lowest value, and must not win.
        is_lowest = value == constant(value, lowest(dtype_of(value)))
        indices = is_lowest.select(first_inside, indices)
    return _results(input, value, indices)


def adaptive(geometry: PoolGeometry, input: Op) -> Op:
    axes = adaptive_axes(geometry)
    if all(axis.size % axis.windows == 0 for axis in axes):
        best = _search(geometry, _comparable(input), axes)
    else:
        best = _start(geometry, _comparable(input))
        for axis in reversed(axes):
            best = _search_uneven(best, axis, plane_stride(geometry, axis.dim))
    indices = best.offset
    for axis in axes:
        starts = along(indices, axis.dim, AdaptiveWindows(axis.size, axis.windows).start)
        indices += starts * constant(indices, plane_stride(geometry, axis.dim))
    return _results(input, best.value, indices)


def _results(input: Op, value: Op, indices: Op) -> Op:
    return xb.Op.tuple([value.cast(dtype_of(input)), indices.cast("s64")])


def _comparable(op: Op) -> Op:
    """Widens the types that have no order, or no infinity to pad with."""
    dtype = dtype_of(op)
    return op.cast("u8" if dtype == "pred" else "f32" if dtype.startswith("f8") else dtype)


def _wins(new: Op, old: Op) -> Op:
    return (new > old) | (new != new)


def _pad(op: Op, axes: Iterable[Axis]) -> Op:
    edges = {dim: edge for axis in axes for dim, edge in axis.edges.items()}
    return pad(op, lowest(dtype_of(op)), edges)


def _start(geometry: PoolGeometry, value: Op) -> _Best:
    plane = math.prod(geometry.input_shape[-geometry.spatial_rank :])
    return _Best(
        value,
        full(value, 0, shape_of(value), index_dtype(plane, *geometry.padding, *geometry.dilation)),
    )


def _choose(candidates: Iterable[_Best]) -> _Best:
    best, *rest = candidates
    for new in rest:
        wins = _wins(new.value, best.value)
        best = _Best(wins.select(new.value, best.value), wins.select(new.offset, best.offset))
    return best


def _candidate(best: _Best, read: Callable[..., Op], where: Sequence[object], shift: int) -> _Best:
    offset = read(best.offset, *where)
    return _Best(read(best.value, *where), offset + constant(offset, shift))


def _search(geometry: PoolGeometry, input: Op, axes: Sequence[Axis]) -> _Best:
    padded = [axis for axis in axes if axis.before > 0 or axis.after > 0]
    if not padded or math.prod(shape_of(input)) < _LARGE_INPUT:
        return _search_padded(geometry, input, axes)
    # XLA copies whatever it pads, so only the thin borders are padded.
    axis = padded[0]
    first = ceil_div(max(axis.before, 0), axis.stride)
    last = axis.windows - ceil_div(max(axis.after, 0), axis.stride)
    if last - first < 0.8 * axis.windows:
        return _search_padded(geometry, input, axes)
    parts = []
    for start, stop, search in [
        (0, first, _search_padded),
        (first, last, _search),
        (last, axis.windows, _search_padded),
    ]:
        if start < stop:
            begin, part = axis.part(start, stop)
            piece = input.slice_in_dim(begin, begin + part.size, axis.dim)
            parts.append(search(geometry, piece, [part if a is axis else a for a in axes]))
    return _Best(*(xb.Op.concat_in_dim(list(ops), axis.dim) for ops in zip(*parts, strict=True)))


def _search_padded(geometry: PoolGeometry, input: Op, axes: Sequence[Axis]) -> _Best:
    best = _start(geometry, _pad(input, axes))
    if math.prod(axis.taps for axis in axes) > _ONE_PASS_TAPS:
        # The innermost dimension goes first, so ties fall as in a row-major scan.
        for axis in reversed(axes):
            best = _search_axis(best, axis, plane_stride(geometry, axis.dim))
        return best

    def read(op: Op, *taps: int) -> Op:
        for axis, tap in zip(axes, taps, strict=True):
            op = _strided(op, axis.dim, tap, axis.windows, axis.stride)
        return op

    steps = [plane_stride(geometry, axis.dim) for axis in axes]
    window = itertools.product(*(range(0, a.taps * a.dilation, a.dilation) for a in axes))
    return _choose(
        _candidate(best, read, taps, sum(map(math.prod, zip(taps, steps, strict=True))))
        for taps in window
    )


def _strided(op: Op, dim: int, start: int, count: int, stride: int) -> Op:
    return op.slice_in_dim(start, start + (count - 1) * stride + 1, dim, stride)


def _search_axis(best: _Best, axis: Axis, step: int) -> _Best:
    """Widens every window round by round, each from the narrower ones of the round before."""
    rounds: list[list[int]] = []
    covered = 1
    while covered < axis.taps or not rounds:
        wider = min(axis.taps, covered * _ROUND_TAPS)
        starts = [*range(0, wider - covered, covered), wider - covered]
        rounds.append([start * axis.dilation for start in starts])
        covered = wider

    spacing = 1  # Between the positions that are still needed.
    for number, shifts in enumerate(rounds):
        later = rounds[number + 1 :]
        wider_spacing = math.gcd(axis.stride, *itertools.chain(*later))
        reach = (axis.windows - 1) * axis.stride + sum(rest[-1] for rest in later)
        count, stride = reach // wider_spacing + 1, wider_spacing // spacing
        best = _choose(
            [
                _candidate(best, _strided, (axis.dim, at // spacing, count, stride), at * step)
                for at in shifts
            ]
        )
        spacing = wider_spacing
    return best


def _search_uneven(best: _Best, axis: Axis, step: int) -> _Best:
    """An adaptive window has `axis.taps` elements or one more, so two that long cover it."""
    sliding = Axis(axis.dim, axis.size, axis.size - axis.taps + 1, axis.taps, stride=1, before=0)
    best = _search_axis(best, sliding, step)
    windows, dtype = AdaptiveWindows(axis.size, axis.windows), index_dtype(axis.size)
    head, tail = (
        _candidate(best, take, (axis.dim, table(best.value, axis.windows, start, dtype)), 0)
        for start in (windows.start, lambda window: windows.stop(window) - axis.taps)
    )
    extra = along(tail.offset, axis.dim, lambda window: (windows.length(window) - axis.taps) * step)
    return _choose([head, _Best(tail.value, tail.offset + extra)])
