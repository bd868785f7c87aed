"""Ops that make evenly spaced numbers."""

import math

import torch
from torch import Tensor

from .._lowerings.builder import hlo
from .._xla.targets import Compiler
from ._core import Dtype, Op, Scalar, aten, checks, methods, record


def arange(op: Op, start: float, end: float, step: float, out: Tensor) -> Tensor | None:
    """Takes its length from a division, where stock adds up steps until one passes `end`."""
    if not out.is_floating_point() or type(start) is type(step) is int:
        return None
    length = math.ceil((end - start) / step)
    return op.stock(end=start + max(length - 0.5, 0) * step)


def narrow_arange(start: float, end: float, step: float, out: Tensor) -> Tensor | None:
    """Counts narrow integers by the bounds as they are given, though fractional or negative."""
    is_narrow = out.dtype in (torch.uint8, torch.int8, torch.int16, torch.int32)
    wraps = out.dtype == torch.uint8 and min(start, end, step) < 0
    if not (wraps or (is_narrow and float in map(type, (start, end, step)))):
        return None
    positions = torch.arange(math.ceil((end - start) / step), dtype=torch.int32, device=out.device)
    aten._copy_from_and_resize((int(start) + int(step) * positions).to(out.dtype), out)
    return out


def linspace(
    op: Op,
    compiler: Compiler,
    start: Scalar,
    end: Scalar,
    steps: int,
    dtype: Dtype,
    device: torch.device | None,
    pin_memory: bool | None,
) -> Tensor | None:
    """Reaches `end` exactly, and computes integers and f64 with all their digits."""
    dtype = dtype or torch.get_default_dtype()
    if steps < 2 or dtype.is_complex or pin_memory:
        return None
    if isinstance(start, complex) or isinstance(end, complex):
        return None
    needs_digits = dtype == torch.float64 or not dtype.is_floating_point
    wide = torch.float64 if needs_digits or compiler.is_exact else torch.float32
    # Bools count as integers.
    start, end = (start + 0, end + 0) if dtype.is_floating_point else (int(start), int(end))
    step = (end - start) / (steps - 1)
    like = torch.zeros((), dtype=wide, device=device)
    positions = op.emit(hlo.count_up, [like], wide, count=steps)  # Stock's arange is a literal.
    from_start, from_end = start + positions * step, end - (steps - 1 - positions) * step
    return from_start.where(positions < steps // 2, from_end).to(dtype)


record(
    aten.arange.start_out,
    checks=[checks.arange],
    corrections=[arange, narrow_arange],
    when_changing=methods.arange_from,
)
record(aten.linspace.default, corrections=[linspace])
