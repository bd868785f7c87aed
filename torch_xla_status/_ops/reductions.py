"""Reductions, scans, sorting and norms."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, Layer, checks
from .degenerate import along_a_scalar, of_nothing
from .records import Op, aten, record

# Stock adds bf16 and f16 in their own precision, which shows beyond this many terms.
_MOST_NARROW_TERMS = 16


def _every_dim(input: Tensor) -> list[int]:
    return list(range(input.dim()))


def over_no_named_dim(op: Op, input: Tensor, dims: list[int] | None, *rest: Any) -> Any:
    """Reduces every dimension when `dim` is empty."""
    return op(input, _every_dim(input), *rest) if dims == [] and input.dim() else None


def in_narrow_floats(op: Op, input: Tensor, *rest: Any) -> Any:
    """Accumulates long bf16 and f16 sums in f32."""
    *options, dtype = rest
    dtype = dtype or input.dtype
    dims = options[0] if options and options[0] else _every_dim(input)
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


def running_maximum(op: Op, input: Tensor, dim: int) -> Any:
    """Keeps NaN and the last of equal maxima, at any length."""
    size = input.shape[dim]
    values = input.movedim(dim, 0)
    indices = torch.arange(size, device=input.device).view(-1, *[1] * (input.dim() - 1))
    indices = indices.expand(values.shape)
    # Each round doubles how far back an element has looked.
    for step in (2**power for power in range((size - 1).bit_length())):
        later, earlier = values[step:], values[:-step]
        stays = (later >= earlier) | (later != later)
        values = torch.cat([values[:step], later.where(stays, earlier)])
        indices = torch.cat([indices[:step], indices[step:].where(stays, indices[:-step])])
    return values.movedim(0, dim).clone(), indices.movedim(0, dim).clone()


def count_nonzero(op: Op, input: Tensor, dims: int | list[int] | None) -> Any:
    """Sums a comparison, which has the right shape and dtype."""
    return (input != 0).sum(None if dims == [] else dims, dtype=torch.int64)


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


def whole_norm(op: Op, input: Tensor, order: float | None, dtype: Any = None) -> Any:
    """Computes the infinity norms and the 0 norm."""
    return norm(op, input, order, None, False, dtype)


def pdist(op: Op, input: Tensor, order: float) -> Any:
    """Computes the infinity norm and the 0 norm."""
    if order not in (0, math.inf) or input.numel() == 0:
        return None
    first, second = torch.triu_indices(len(input), len(input), 1, device="cpu").to(input.device)
    return torch.linalg.vector_norm(input[first] - input[second], order, 1)


def cdist(op: Op, left: Tensor, right: Tensor, order: float, mode: int | None) -> Any:
    """Broadcasts the batch, and computes the infinity norm and the 0 norm."""
    if left.shape[:-2] == right.shape[:-2] and order not in (0, math.inf):
        return None
    return torch.linalg.vector_norm(left.unsqueeze(-2) - right.unsqueeze(-3), order, -1)


record(
    aten.amax.default,
    aten.amin.default,
    checks=[checks.real],
    corrections=[along_a_scalar, over_no_named_dim],
)
record(aten.max.default, aten.min.default, checks=[checks.real])
record(
    aten.max.dim,
    aten.min.dim,
    aten.sort.default,
    aten.sort.stable,
    checks=[checks.real],
    corrections=[along_a_scalar],
)
record(
    aten.argmax.default,
    aten.argmin.default,
    aten.topk.default,
    checks=[checks.real],
    corrections=[along_a_scalar, of_nothing],
)
record(
    aten.kthvalue.default,
    checks=[checks.real, checks.kthvalue],
    corrections=[along_a_scalar, of_nothing],
)
record(
    aten.cummax.default,
    checks=[checks.real],
    corrections=[along_a_scalar, of_nothing, running_maximum],
)
record(aten.aminmax.out, checks=[checks.exact_out], layer=Layer.NONE)
record(aten.all.dim, aten.any.dim, corrections=[along_a_scalar])
record(aten.all.dims, aten.any.dims, checks=[checks.dims], guard=Guard.OFF)
record(aten.logsumexp.default, aten.prod.dim_int, corrections=[along_a_scalar, of_nothing])
record(aten.prod.default, corrections=[of_nothing])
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
    corrections=[along_a_scalar, over_no_named_dim],
)
record(
    aten.cumsum.default,
    aten.cumprod.default,
    corrections=[along_a_scalar, of_nothing, integer_scan],
)
record(aten.count_nonzero.default, aten.count_nonzero.dim_IntList, corrections=[count_nonzero])
record(
    aten.linalg_vector_norm.default,
    checks=[checks.statistic],
    corrections=[along_a_scalar, of_nothing, norm],
)
record(
    aten.norm.ScalarOpt_dim,
    aten.norm.ScalarOpt_dim_dtype,
    checks=[checks.computed_in_floats],
    corrections=[along_a_scalar, of_nothing, norm],
)
record(
    aten.norm.Scalar,
    aten.norm.ScalarOpt_dtype,
    checks=[checks.computed_in_floats],
    corrections=[whole_norm],
)
record(aten._pdist_forward.default, corrections=[pdist])
record(aten._cdist_forward.default, checks=[checks.same_precision], corrections=[cdist])
