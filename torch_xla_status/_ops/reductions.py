"""Reductions and norms."""

import math
from typing import Any

import torch
from torch import Tensor

from .registry import Op, corrects

# Stock adds bf16 and f16 in their own precision, which shows beyond this many terms.
_MOST_NARROW_TERMS = 16


def _every_dim(input: Tensor) -> list[int]:
    return list(range(input.dim()))


@corrects(
    *("amax", "amin", "sum.dim_IntList", "mean.dim"),
    *("std.correction", "var.correction", "std_mean.correction", "var_mean.correction"),
)
def over_no_named_dim(op: Op, input: Tensor, dims: list[int] | None, *rest: Any) -> Any:
    """Reduces every dimension when `dim` is empty."""
    return op(input, _every_dim(input), *rest) if dims == [] and input.dim() else None


@corrects("sum", "mean", "sum.dim_IntList", "mean.dim")
def in_narrow_floats(op: Op, input: Tensor, *rest: Any) -> Any:
    """Accumulates long bf16 and f16 sums in f32."""
    *options, dtype = rest
    dtype = dtype or input.dtype
    dims = options[0] if options and options[0] else _every_dim(input)
    terms = math.prod(input.shape[dim] for dim in dims) if input.dim() else 1
    if dtype not in (torch.bfloat16, torch.float16) or terms <= _MOST_NARROW_TERMS:
        return None
    return op(input.to(dtype).float(), *options, None).to(dtype)


@corrects("mean", "mean.dim")
def complex_mean(op: Op, input: Tensor, *rest: Any) -> Any:
    """Averages complex numbers as a sum and a division."""
    *options, dtype = rest
    if not (dtype or input.dtype).is_complex:
        return None
    total = torch.sum(input, *options, dtype=dtype)
    return total / (input.numel() // max(total.numel(), 1))


@corrects("cumsum", "cumprod")
def integer_scan(op: Op, input: Tensor, dim: int, dtype: torch.dtype | None) -> Any:
    """Widens booleans and short integers to int64."""
    if dtype or input.is_floating_point() or input.is_complex() or input.dtype == torch.int64:
        return None
    return op(input.long(), dim, None)


@corrects("count_nonzero", "count_nonzero.dim_IntList")
def count_nonzero(op: Op, input: Tensor, dims: int | list[int] | None) -> Any:
    """Sums a comparison, which has the right shape and dtype."""
    return (input != 0).sum(None if dims == [] else dims, dtype=torch.int64)


@corrects("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def norm(
    op: Op,
    input: Tensor,
    order: float | None,
    dims: list[int] | None,
    keepdim: bool,
    dtype: torch.dtype | None = None,
) -> Any:
    """Computes the infinity norms and the 0 norm, and norms over no named dimension."""
    if order not in (0, math.inf, -math.inf):
        if dims == [] and input.dim():
            return torch.linalg.vector_norm(input, order or 2, None, keepdim, dtype=dtype)
        return None
    size, dims = input.to(dtype or input.dtype).abs(), dims or _every_dim(input)
    if order == 0:
        return (size != 0).sum(dims, keepdim).to(size.dtype)
    # XLA's maximum drops NaN, and its minimum starts from the largest finite number.
    if order == math.inf:
        extreme = size.amax(dims, keepdim)
    else:
        extreme = size.amin(dims, keepdim).where(size.isfinite().sum(dims, keepdim) > 0, math.inf)
    return extreme.where(size.isnan().sum(dims, keepdim) == 0, math.nan)


@corrects("norm.Scalar", "norm.ScalarOpt_dtype")
def whole_norm(op: Op, input: Tensor, order: float | None, dtype: Any = None) -> Any:
    """Computes the infinity norms and the 0 norm."""
    return norm(op, input, order, None, False, dtype)


@corrects("_pdist_forward")
def pdist(op: Op, input: Tensor, order: float) -> Any:
    """Computes the infinity norm and the 0 norm."""
    if order not in (0, math.inf) or input.numel() == 0:
        return None
    first, second = torch.triu_indices(len(input), len(input), 1, device="cpu").to(input.device)
    return torch.linalg.vector_norm(input[first] - input[second], order, 1)


@corrects("_cdist_forward")
def cdist(op: Op, left: Tensor, right: Tensor, order: float, mode: int | None) -> Any:
    """Broadcasts the batch, and computes the infinity norm and the 0 norm."""
    if left.shape[:-2] == right.shape[:-2] and order not in (0, math.inf):
        return None
    return torch.linalg.vector_norm(left.unsqueeze(-2) - right.unsqueeze(-3), order, -1)
