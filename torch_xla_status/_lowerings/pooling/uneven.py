"""Sums over windows whose starts and lengths follow formulas."""

import math
import operator
from typing import Any

from torch_xla.core import xla_builder as xb

from ..._xla.targets import Compiler
from ..builder import hlo
from ..builder.hlo import Op, constant, dtype_of, full, iota, reduce, shape_of, total, where
from ..builder.indexed import take
from ..builder.tables import along, clamp, table
from .axes import UnevenWindows

# Longer windows are summed by one reduction, which keeps the graph's size bounded.
_MOST_UNROLLED_TAPS = 16
_LARGE = 1 << 16  # In elements. A smaller array does not repay a longer compile.


def widen(op: Op) -> Op:
    """Converts to the type that CPU accumulates in."""
    dtype = dtype_of(op)
    if dtype in ("f64", "c64", "c128", "u64"):
        return op
    return op.cast("s64" if hlo.is_integral(dtype) else "f32")


def _is_quicker_by_slices(compiler: Compiler, op: Op, dim: int, windows: UnevenWindows) -> bool:
    """The CPU device gathers along the last dimension one element at a time."""
    shape = shape_of(op)
    is_short = max(windows.count, windows.longest) <= _MOST_UNROLLED_TAPS
    is_last = dim == len(shape) - 1
    return compiler.is_one_cpu and is_short and is_last and math.prod(shape) >= _LARGE


def _sum_slices(op: Op, dim: int, windows: UnevenWindows) -> Op:
    zero, sums = hlo.full_like(widen(op.slice_in_dim(0, 1, dim)), 0), []
    for window in range(windows.count):
        elements = range(windows.start(window), windows.stop(window))
        sums.append(total([widen(op.slice_in_dim(at, at + 1, dim)) for at in elements] or [zero]))
    return xb.Op.concat_in_dim(sums, dim)


def sum_uneven(compiler: Compiler, op: Op, dim: int, windows: UnevenWindows) -> Op:
    """Reads as many taps as the longest window has, and drops those beyond a window's end."""
    dtype, taps = hlo.index_dtype(windows.size), windows.longest
    if _is_quicker_by_slices(compiler, op, dim, windows):
        return _sum_slices(op, dim, windows)

    def read(tap: int) -> Op:
        def position(window: Any) -> Any:
            return clamp(windows.start(window) + tap, 0, windows.size - 1)

        values = widen(take(compiler, op, dim, table(op, windows.count, position, dtype)))
        inside = along(
            values, dim, lambda window: clamp(windows.length(window) - tap, 0, 1), "pred"
        )
        return where(inside, values, 0)

    if taps <= _MOST_UNROLLED_TAPS:
        return total(map(read, range(taps)))
    grid = full(op, 0, [windows.count, taps], dtype)
    positions = along(grid, 0, windows.start) + iota(grid, 1, dtype)
    stops = along(grid, 0, windows.stop)
    values = widen(take(compiler, op, dim, positions.min(stops - constant(grid, 1))))
    keep = (positions < stops).broadcast_in_dim(shape_of(values), [dim, dim + 1])
    return reduce(where(keep, values, 0), operator.add, 0, [dim + 1])
