"""Max pooling with CPU's choices: the first of equal maxima, and the last NaN.

XLA's `max` drops NaN on CPU, so the values are compared and selected.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from torch_xla.core import xla_builder as xb

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.barrier import stored
from ..builder.hlo import Op, absolute, constant, dtype_of, full, iota, lowest, shape_of, where
from ..builder.indexed import take
from ..builder.tables import along, clamp, table
from ..extrema import extreme
from .axes import AdaptiveWindows, Axis, adaptive_axes, ceil_div, window_axes
from .geometry import Geometry

# A window up to this size is one pass over its taps. A larger one is a pass for each dimension,
# in rounds of at most _ROUND_TAPS, so the graph grows with the logarithm of the kernel.
_ONE_PASS_TAPS = 27
_ROUND_TAPS = 8
# A longer window that overlaps no other is a reduction: rounds would search at every position.
_LONG_WINDOW = _ROUND_TAPS**2
# From this many elements on, a padded copy costs more than searching the borders apart.
_LARGE_INPUT = 1 << 21
_FEW_WINDOWS = 8


class _Best(NamedTuple):
    """Running maxima, and how far each lies from the start of its window."""

    value: Op
    offset: Op

    def stored(self, compiler: Compiler) -> "_Best":
        return _Best(stored(compiler, self.value), stored(compiler, self.offset))


def values(compiler: Compiler, geometry: Geometry, input: Op) -> Op:
    axes = window_axes(geometry)
    is_large = math.prod(shape_of(input)) >= _LARGE_INPUT
    if any(axis.dilation > 1 for axis in axes) or (is_large and _is_one_pass(axes)):
        best = _search(compiler, geometry, _comparable(input), axes)
        return stored(compiler, best.value).cast(dtype_of(input))
    return _by_windows(input, axes).cast(dtype_of(input))


def _by_windows(input: Op, axes: Sequence[Axis]) -> Op:
    best = _comparable(input)
    # Overlapping windows share the work of the earlier dimensions.
    is_shared = any(axis.overlaps for axis in axes) and not _is_one_pass(axes)
    floor = lowest(dtype_of(best))
    for group in [[axis] for axis in axes] if is_shared else [axes]:
        windows = {axis.dim: (axis.taps, axis.stride) for axis in group}
        best = hlo.reduce_window(_pad(best, group), _larger, floor, windows)
    return best


def _maxima_and_offsets(
    compiler: Compiler, geometry: Geometry, input: Op, axes: Sequence[Axis]
) -> _Best:
    """An accelerator's backward needs no indices, so a training step there drops the search."""
    best = _search(compiler, geometry, _comparable(input), axes).stored(compiler)
    if compiler.is_accelerator and all(axis.dilation == 1 for axis in axes):
        return best._replace(value=_by_windows(input, axes))
    return best


def with_indices(compiler: Compiler, geometry: Geometry, input: Op) -> Op:
    axes = window_axes(geometry)
    value, offset = _maxima_and_offsets(compiler, geometry, input, axes)
    start = first_inside = full(offset, 0, shape_of(offset))
    for axis, padding, spacing in zip(axes, geometry.padding, geometry.dilation, strict=True):
        step = constant(offset, geometry.plane_stride(axis.dim))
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


def adaptive(compiler: Compiler, geometry: Geometry, input: Op) -> Op:
    axes = adaptive_axes(geometry)
    if all(axis.size % axis.windows == 0 for axis in axes):
        best = _maxima_and_offsets(compiler, geometry, input, axes)
    else:
        best = _start(geometry, _comparable(input), axes)
        for axis in (axis for axis in axes if axis.windows != axis.size):
            step = geometry.plane_stride(axis.dim)
            search = (
                _search_each_window
                if _has_few_windows(compiler, geometry, axis)
                else _search_uneven
            )
            best = search(compiler, best, axis, step).stored(compiler)
    indices = best.offset
    for axis in axes:
        starts = along(indices, axis.dim, AdaptiveWindows(axis.size, axis.windows).start)
        indices += starts * constant(indices, geometry.plane_stride(axis.dim))
    return _results(input, best.value, indices)


def _results(input: Op, value: Op, indices: Op) -> Op:
    return value.cast(dtype_of(input)), indices.cast("s64")


def _comparable(op: Op) -> Op:
    """Widens the types that have no order, or no infinity to pad with."""
    dtype = dtype_of(op)
    return op.cast("u8" if dtype == "pred" else "f32" if dtype.startswith("f8") else dtype)


def _is_one_pass(axes: Sequence[Axis]) -> bool:
    return math.prod(axis.taps for axis in axes) <= _ONE_PASS_TAPS


def _larger(old: Op, new: Op) -> Op:
    """The CPU device vectorizes one select, and makes branches of two."""
    return ((new > old) | (new != new)).select(new, old)


def _pad(op: Op, axes: Iterable[Axis]) -> Op:
    edges = {dim: edge for axis in axes for dim, edge in axis.edges.items()}
    return hlo.pad(op, lowest(dtype_of(op)), edges)


def _start(geometry: Geometry, value: Op, axes: Sequence[Axis]) -> _Best:
    plane = math.prod(geometry.sizes)
    reach = sum((a.taps - 1) * a.dilation * geometry.plane_stride(a.dim) for a in axes)
    dtype = hlo.index_dtype(plane, reach, *geometry.padding, *geometry.dilation)
    return _Best(value, full(value, 0, shape_of(value), dtype))


def _middle(like: Op) -> Op:
    return hlo.full_like(like, 2 ** (int(dtype_of(like)[1:]) - 2))


def _ranks(candidates: Sequence[_Best], largest: Op) -> Op:
    """The highest rank wins. A maximum ranks below the middle by its offset, and a NaN above it."""
    middle = _middle(candidates[0].offset)
    ranks = [where(value == largest, middle - offset, 0) for value, offset in candidates]
    if not hlo.is_integral(dtype_of(largest)):
        ranks += [where(value != value, middle + offset, 0) for value, offset in candidates]
    return functools.reduce(xb.Op.max, ranks)


def _choose(candidates: Sequence[_Best]) -> _Best:
    """The candidates may come in any order."""
    values = [value for value, _ in candidates]
    rank = _ranks(candidates, functools.reduce(xb.Op.max, values))
    return _Best(functools.reduce(_larger, values), absolute(rank - _middle(rank)))


def _candidate(best: _Best, read: Callable[..., Op], where: Sequence[object], shift: int) -> _Best:
    offset = read(best.offset, *where)
    return _Best(read(best.value, *where), offset + constant(offset, shift))


def _search(compiler: Compiler, geometry: Geometry, input: Op, axes: Sequence[Axis]) -> _Best:
    is_deep = len(axes) == 3 and axes[0].overlaps and _is_one_pass(axes)
    if compiler.is_one_cpu and is_deep and not geometry.trailing:
        return _search_planes_first(compiler, geometry, input, axes)
    padded = [axis for axis in axes if axis.before > 0 or axis.after > 0]
    if compiler.is_accelerator or not padded or math.prod(shape_of(input)) < _LARGE_INPUT:
        return _search_padded(compiler, geometry, input, axes)
    # XLA copies whatever it pads, so only the thin borders are padded.
    axis = padded[0]
    first = ceil_div(max(axis.before, 0), axis.stride)
    last = axis.windows - ceil_div(max(axis.after, 0), axis.stride)
    if last - first < 0.8 * axis.windows:
        return _search_padded(compiler, geometry, input, axes)
    parts = []
    for start, stop, search in [
        (0, first, _search_padded),
        (first, last, _search),
        (last, axis.windows, _search_padded),
    ]:
        if start < stop:
            begin, part = axis.part(start, stop)
            piece = input.slice_in_dim(begin, begin + part.size, axis.dim)
            best = search(compiler, geometry, piece, [part if a is axis else a for a in axes])
            # A loop that held the borders' searches too, or a 3-D one, would not be vectorized.
            is_inlined = search is _search and (len(padded) > 1 or len(axes) < 3)
            parts.append(best if is_inlined else _Best(*(stored(compiler, op, 1) for op in best)))
    return _Best(*(xb.Op.concat_in_dim(list(ops), axis.dim) for ops in zip(*parts, strict=True)))


def _search_planes_first(
    compiler: Compiler, geometry: Geometry, input: Op, axes: Sequence[Axis]
) -> _Best:
    """Windows that overlap in depth share the search of each plane."""
    depth, *plane = axes
    value, offset = _search(compiler, geometry, input, plane).stored(compiler)
    best = _Best(_pad(value, [depth]), hlo.pad(offset, 0, depth.edges))
    return _search_axis(compiler, best, depth, geometry.plane_stride(depth.dim))


def _search_padded(
    compiler: Compiler, geometry: Geometry, input: Op, axes: Sequence[Axis]
) -> _Best:
    best = _start(geometry, _pad(input, axes), axes)
    if all(map(_is_tiled, axes)) and any(axis.taps > _LONG_WINDOW for axis in axes):
        return _search_tiles(compiler, geometry, best, axes)
    if not _is_one_pass(axes):
        # The innermost dimension is the slowest to stride along, so it goes last.
        for axis in axes:
            best = best if axis is axes[0] else best.stored(compiler)
            best = _search_axis(compiler, best, axis, geometry.plane_stride(axis.dim))
        return best

    def read(op: Op, *taps: int) -> Op:
        for axis, tap in zip(axes, taps, strict=True):
            op = _strided(op, axis.dim, tap, axis.windows, axis.stride)
        return op

    steps = [geometry.plane_stride(axis.dim) for axis in axes]
    window = itertools.product(*(range(0, a.taps * a.dilation, a.dilation) for a in axes))
    shifts = {taps: sum(map(operator.mul, taps, steps)) for taps in window}
    return _choose([_candidate(best, read, taps, shift) for taps, shift in shifts.items()])


def _is_tiled(axis: Axis) -> bool:
    return axis.dilation == 1 and (axis.windows == 1 or axis.stride == axis.taps)


def _search_tiles(
    compiler: Compiler, geometry: Geometry, start: _Best, axes: Sequence[Axis]
) -> _Best:
    """One reduction finds the maxima, and another their places, if the program uses those."""
    value, leading = start.value, shape_of(start.value)[: axes[0].dim]
    for axis in axes:
        value = value.slice_in_dim(0, axis.windows * axis.taps, axis.dim)
    tiles = [size for axis in axes for size in (axis.windows, axis.taps)]
    value = value.reshape([*leading, *tiles, *geometry.trailing])
    dims = range(len(leading) + 1, len(leading) + len(tiles), 2)
    taps = [iota(value, dim, dtype_of(start.offset)) for dim in dims]
    steps = [constant(start.offset, geometry.plane_stride(axis.dim)) for axis in axes]
    offset = hlo.total(map(operator.mul, taps, steps))
    if hlo.is_integral(dtype_of(value)):
        largest = hlo.reduce(value, xb.Op.max, lowest(dtype_of(value)), dims)
    else:
        largest = extreme(compiler, value, dims, largest=True)
    ranks = _ranks([_Best(value, offset)], hlo.restore_dims(largest, value, dims))
    rank = hlo.reduce(ranks, xb.Op.max, 0, dims)
    return _Best(largest, absolute(rank - _middle(rank)))


def _strided(op: Op, dim: int, start: int, count: int, stride: int) -> Op:
    return op.slice_in_dim(start, start + (count - 1) * stride + 1, dim, stride)


def _search_axis(compiler: Compiler, best: _Best, axis: Axis, step: int) -> _Best:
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
        best = best.stored(compiler) if number else best
        slices = [(at, (axis.dim, at // spacing, count, stride)) for at in shifts]
        best = _choose([_candidate(best, _strided, where, at * step) for at, where in slices])
        spacing = wider_spacing
    return best


def _has_few_windows(compiler: Compiler, geometry: Geometry, axis: Axis) -> bool:
    """Each window is then a loop to compile, which pays only on a large input, channels first."""
    is_large = math.prod(geometry.input_shape) >= _LARGE_INPUT // 8 and not geometry.trailing
    is_short = AdaptiveWindows(axis.size, axis.windows).longest <= 2 * _ROUND_TAPS
    return compiler.is_one_cpu and is_large and is_short and axis.windows <= _FEW_WINDOWS


def _search_each_window(compiler: Compiler, best: _Best, axis: Axis, step: int) -> _Best:
    """Reads each window's elements where they are, which a gather would copy first."""
    windows, parts = AdaptiveWindows(axis.size, axis.windows), []
    for window in range(axis.windows):
        start, taps = windows.start(window), range(windows.length(window))
        found = _choose(
            [_candidate(best, _strided, (axis.dim, start + tap, 1, 1), tap * step) for tap in taps]
        )
        parts.append([stored(compiler, op, 1) for op in found])
    return _Best(*(xb.Op.concat_in_dim(list(ops), axis.dim) for ops in zip(*parts, strict=True)))


def _search_uneven(compiler: Compiler, best: _Best, axis: Axis, step: int) -> _Best:
    """Covers each adaptive window with a few runs of one length, which may overlap."""
    windows = AdaptiveWindows(axis.size, axis.windows)
    run = ceil_div(windows.longest, _ONE_PASS_TAPS)
    if run > 1:
        sliding = Axis(axis.dim, axis.size, axis.size - run + 1, run, stride=1, before=0)
        best = _search_axis(compiler, best, sliding, step).stored(compiler)

    taps, dtype = ceil_div(windows.longest, run), dtype_of(best.offset)

    def inset(window: Any, tap: Any) -> Any:
        return clamp(windows.length(window) - run, 0, tap * run)

    def candidates(first: int, count: int) -> Iterator[_Best]:
        """Gathers `count` runs of each window at once."""

        def position(number: Any) -> Any:
            window = number // count
            return windows.start(window) + inset(window, number - window * count + first)

        starts = table(best.offset, axis.windows * count, position, dtype)
        values, offsets = (take(compiler, op, axis.dim, starts) for op in best)
        runs = stored(compiler, values), offsets
        for tap in range(count):
            value, offset = (_strided(op, axis.dim, tap, axis.windows, count) for op in runs)
            shift = along(offset, axis.dim, functools.partial(inset, tap=first + tap))
            yield _Best(value, offset + shift * constant(offset, step))

    if compiler.is_one_cpu:  # It would store each gather, and read them all in one slow pass.
        return _choose(list(candidates(0, taps)))
    return _choose([each for tap in range(taps) for each in candidates(tap, 1)])
