"""Sums, products, statistics and scans."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, checks
from ._core.degenerate import along_a_scalar, every_dim, of_nothing, over_no_named_dim
from ._core.lowered import in_true_f32, of_floats
from ._core.precision import in_f32
from ._core.records import Op, aten, record
from .comparisons import imaginary_is_true

# Stock adds bf16 and f16 in their own precision, which shows beyond this many terms.
_MOST_NARROW_TERMS = 16


def in_narrow_floats(op: Op, input: Tensor, *rest: Any) -> Any:
    """Accumulates long bf16 and f16 sums in f32."""
    *options, dtype = rest
    dtype = dtype or input.dtype
    dims = options[0] if options and options[0] else every_dim(input)
    terms = math.prod(input.shape[dim] for dim in dims) if input.dim() else 1
    if dtype not in (torch.bfloat16, torch.float16) or terms <= _MOST_NARROW_TERMS:
        return None
    return op(input.to(dtype).float(), *options, None).to(dtype)


def complex_mean(op: Op, input: Tensor, *rest: Any) -> Any:
    """Averages complex numbers as a sum and a division."""
    *options, dtype = rest
    if not (dtype or input.dtype).is_complex:
        return None
    total = torch.sum(input, *options, dtype=dtype)
    return total / (input.numel() // max(total.numel(), 1))


def integer_scan(op: Op, input: Tensor, dim: int, dtype: torch.dtype | None) -> Any:
    """Widens booleans and short integers to int64."""
    if dtype or input.is_floating_point() or input.is_complex() or input.dtype == torch.int64:
        return None
    return op(input.long(), dim, None)


def count_nonzero(op: Op, input: Tensor, dims: int | list[int] | None) -> Any:
    """Sums a comparison, which has the right shape and dtype."""
    return (input != 0).sum(None if dims == [] else dims, dtype=torch.int64)


def logsumexp(op: Op, input: Tensor, dims: list[int], keepdim: bool) -> Any:
    """Takes infinities."""
    if not input.is_floating_point():
        return None
    peak = input.amax(dims, keepdim=True)
    peak = peak.masked_fill(peak.abs() == math.inf, 0)
    total = (input - peak).exp().sum(dims, keepdim)
    return total.log() + peak.view(total.shape)


@in_true_f32
@of_floats
def nansum(op: Op, input: Tensor, dims: list[int] | None, keepdim: bool, dtype: Any) -> Any:
    """A sum of the other values."""
    return input.masked_fill(input.isnan(), 0).sum(dims or None, keepdim, dtype=dtype)


record(aten.all.dim, aten.any.dim, corrections=[along_a_scalar, imaginary_is_true])
record(aten.all.default, aten.any.default, corrections=[imaginary_is_true])
record(aten.nansum.default, lowering=nansum)
record(aten.all.dims, aten.any.dims, checks=[checks.dims], guard=Guard.OFF)
record(aten.logsumexp.default, corrections=[along_a_scalar, of_nothing, in_f32, logsumexp])
record(aten.prod.dim_int, corrections=[along_a_scalar, of_nothing, in_f32])
record(aten.prod.default, corrections=[of_nothing, in_f32])
record(aten.sum.default, corrections=[in_narrow_floats])
record(aten.sum.dim_IntList, corrections=[along_a_scalar, over_no_named_dim, in_narrow_floats])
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
    aten.std.correction,
    aten.var.correction,
    aten.std_mean.correction,
    aten.var_mean.correction,
    checks=[checks.statistic, checks.dims],
    guard=Guard.OFF,
    corrections=[along_a_scalar, over_no_named_dim, in_f32],
)
record(
    aten.cumsum.default,
    aten.cumprod.default,
    corrections=[along_a_scalar, of_nothing, integer_scan, in_f32],
)
record(aten.count_nonzero.default, aten.count_nonzero.dim_IntList, corrections=[count_nonzero])
