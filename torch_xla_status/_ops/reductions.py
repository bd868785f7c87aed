"""Sums, products, statistics and scans."""

import math

import torch
from torch import Tensor

from .._lowerings import scans
from .._xla.emit import xla_type
from ._core import (
    ACCELERATORS,
    DEVICES,
    Dims,
    Dtype,
    Guard,
    Layer,
    Op,
    aten,
    checks,
    methods,
    on,
    overloads,
    record,
)
from ._core.degenerate import along_a_scalar, every_dim, on_cpu_if_empty, over_no_named_dim
from ._core.lowered import in_steps, of_floats
from ._core.precision import NARROW, counter_of, imaginary_is_true, in_f32

# Stock adds bf16 and f16 in their own precision, which shows beyond this many terms.
_MOST_NARROW_TERMS = 16


def in_narrow_floats(op: Op, input: Tensor, dtype: Dtype, dim: Dims = None) -> Tensor | None:
    """Accumulates long bf16 and f16 sums in f32."""
    dtype = dtype or input.dtype
    terms = math.prod(input.shape[each] for each in dim or every_dim(input)) if input.dim() else 1
    if dtype not in NARROW or terms <= _MOST_NARROW_TERMS:
        return None
    return op(input=input.to(dtype).float(), dtype=None).to(dtype)


def complex_mean(
    input: Tensor, dtype: Dtype, dim: Dims = None, keepdim: bool = False
) -> Tensor | None:
    """Averages complex numbers as a sum and a division."""
    if not (dtype or input.dtype).is_complex:
        return None
    total = input.sum(dim, keepdim, dtype=dtype)
    return total / (input.numel() // max(total.numel(), 1))


def in_bytes(op: Op, input: Tensor, dtype: Dtype) -> Tensor | None:
    """Wraps floats that are to be uint8, as to() does."""
    is_converted = dtype == torch.uint8 and input.is_floating_point()
    return op(input=input.to(torch.uint8)) if is_converted else None


def _is_widened(input: Tensor, dtype: Dtype) -> bool:
    is_integer = not (input.is_floating_point() or input.is_complex())
    return dtype is None and is_integer and input.dtype != torch.int64


def short_sums(op: Op, input: Tensor, dim: int, dtype: Dtype) -> Tensor | None:
    """Adds booleans and short integers in int32, where that cannot overflow."""
    if not _is_widened(input, dtype):
        return None
    largest = 1 if input.dtype == torch.bool else torch.iinfo(input.dtype).max + 1
    if largest * input.shape[dim] >= 2**31:
        return None
    return op(input=input.int(), dtype=torch.int32).long()


def scan_by_doubling(op: Op, input: Tensor, dim: int, dtype: Dtype) -> Tensor | None:
    """Widens booleans and short integers to int64, without a 64-bit window."""
    if not _is_widened(input, dtype):
        return None
    options = {"multiplies": op.overload is aten.cumprod.default, "long": xla_type(torch.int64)}
    return op.emit(scans.running_total, [input], torch.int64, dim=dim % input.dim(), **options)


def integer_scan(op: Op, input: Tensor, dtype: Dtype) -> Tensor | None:
    """Widens booleans and short integers to int64."""
    return op(input=input.long()) if _is_widened(input, dtype) else None


def count_nonzero(input: Tensor, dim: int | Dims) -> Tensor:
    """Sums a comparison, which has the right shape and dtype."""
    return (input != 0).sum(None if dim == [] else dim, dtype=counter_of(input)).long()


def logsumexp(input: Tensor, dim: list[int], keepdim: bool) -> Tensor | None:
    """Takes infinities."""
    if not input.is_floating_point():
        return None
    peak = input.amax(dim, keepdim=True)
    peak = peak.masked_fill(peak.abs() == math.inf, 0)
    total = (input - peak).exp().sum(dim, keepdim)
    return total.log() + peak.view(total.shape)


def nansum(input: Tensor, dim: Dims, keepdim: bool, dtype: Dtype) -> Tensor:
    """A sum of the other values."""
    return input.masked_fill(input.isnan(), 0).sum(dim or None, keepdim, dtype=dtype)


record(aten.all.dim, aten.any.dim, corrections=[along_a_scalar, imaginary_is_true])
record(aten.all.default, aten.any.default, corrections=[imaginary_is_true])
record(aten.nansum.default, lowering=in_steps(of_floats(nansum)))
record(
    aten.all.dims,
    aten.any.dims,
    checks=[checks.dims],
    guard=Guard.OFF,
    corrections=[on_cpu_if_empty],
)
record(aten.logsumexp.default, corrections=[along_a_scalar, on_cpu_if_empty, in_f32, logsumexp])
record(aten.prod.dim_int, corrections=[along_a_scalar, on_cpu_if_empty, in_bytes, in_f32])
record(aten.prod.default, corrections=[on_cpu_if_empty, in_bytes, in_f32])
record(aten.sum.default, corrections=[in_bytes, in_narrow_floats])
record(
    aten.sum.dim_IntList,
    corrections=[along_a_scalar, over_no_named_dim, in_bytes, in_narrow_floats],
)
record(
    aten.mean.default,
    checks=[checks.computed_in_floats],
    corrections=[in_narrow_floats, complex_mean],
)
record(
    aten.mean.dim,
    checks=[checks.computed_in_floats],
    corrections=[along_a_scalar, over_no_named_dim, in_narrow_floats, complex_mean],
)
# Their meta kernels refuse a negative `correction`, which CPU takes.
record(
    *overloads("std var std_mean var_mean", "correction"),
    checks=[checks.statistic, checks.dims],
    guard=Guard.OFF,
    corrections=[along_a_scalar, over_no_named_dim, in_f32],
)
DEGENERATE = [along_a_scalar, on_cpu_if_empty]
SCANS = [on(ACCELERATORS, scan_by_doubling), integer_scan, in_bytes, in_f32]
record(aten.cumsum.default, corrections=[*DEGENERATE, on(DEVICES, short_sums), *SCANS])
record(aten.cumprod.default, corrections=[*DEGENERATE, *SCANS])
record(aten.count_nonzero.default, aten.count_nonzero.dim_IntList, corrections=[count_nonzero])
OUTS = [*overloads("cumsum cumprod nansum", "out"), aten.sum.IntList_out, aten.prod.int_out]
record(*OUTS, layer=Layer.FUNCTIONAL, method=methods.in_the_dtype_of_out)
