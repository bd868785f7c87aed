"""Norms and distances."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import checks
from ._core.degenerate import along_a_scalar, every_dim, of_nothing
from ._core.lowered import are_alike, decomposition, in_true_f32, of_floats
from ._core.precision import in_f32
from ._core.records import Op, aten, record


def of_magnitudes(op: Op, input: Tensor, *rest: Any) -> Any:
    """Measures complex numbers by their magnitudes."""
    if not input.is_complex():
        return None
    return op(input.abs(), *(a.to_real() if isinstance(a, torch.dtype) else a for a in rest))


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
    size, dims = input.to(dtype or input.dtype).abs(), dims or every_dim(input)
    if order == 0:
        return (size != 0).sum(dims, keepdim).to(size.dtype)
    return (size.amax if order == math.inf else size.amin)(dims, keepdim)


def whole_norm(op: Op, input: Tensor, order: float | None, dtype: Any = None) -> Any:
    """Computes the infinity norms and the 0 norm."""
    return norm(op, input, order, None, False, dtype)


def _distances(differences: Tensor, order: float) -> Tensor:
    if order == 0:  # Unlike the 0 norm, this count keeps NaN.
        sizes = differences.abs()
        return sizes.masked_fill(sizes > 0, 1).sum(-1)
    return torch.linalg.vector_norm(differences, order, -1)


def pdist(op: Op, input: Tensor, order: float) -> Any:
    """Computes the infinity norm and the 0 norm."""
    if order not in (0, math.inf) or input.numel() == 0:
        return None
    first, second = torch.triu_indices(len(input), len(input), 1, device="cpu").to(input.device)
    return _distances(input[first] - input[second], order)


def cdist(op: Op, left: Tensor, right: Tensor, order: float, mode: int | None) -> Any:
    """Broadcasts the batch, and computes the infinity norm and the 0 norm."""
    if left.shape[:-2] == right.shape[:-2] and order not in (0, math.inf):
        return None
    return _distances(left.unsqueeze(-2) - right.unsqueeze(-3), order)


def _other_dims(tensor: Tensor, dim: int) -> list[int]:
    return [each for each in every_dim(tensor) if each != dim % tensor.dim()]


def _is_by_slice(direction: Tensor, length: Tensor, dim: int) -> bool:
    shape = [1 if each != dim else size for each, size in enumerate(direction.shape)]
    return direction.dim() > 1 and list(length.shape) == shape


@in_true_f32
@of_floats
def weight_norm(op: Op, direction: Tensor, length: Tensor, dim: int) -> Any:
    """A norm and a product."""
    if not _is_by_slice(direction, length, dim):
        return None
    wide = direction.to(torch.promote_types(direction.dtype, torch.float32))
    norms = wide.square().sum(_other_dims(direction, dim), True).sqrt()
    return (wide * (length / norms)).to(direction.dtype), norms


@in_true_f32
def weight_norm_backward(
    op: Op, grad: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> Any:
    """A projection."""
    fits = (grad.shape, norms.shape) == (direction.shape, length.shape)
    if not (fits and are_alike(grad, direction, length) and _is_by_slice(direction, length, dim)):
        return None
    unit, wide = direction / norms, grad.to(norms.dtype)
    along = (wide * unit).sum(_other_dims(direction, dim), True)
    return ((wide - unit * along) * (length / norms)).to(grad.dtype), along.to(grad.dtype)


record(aten._weight_norm_interface.default, lowering=weight_norm, name="weight_norm")
record(aten._weight_norm_interface_backward.default, lowering=weight_norm_backward)
record(aten.renorm.default, lowering=decomposition)
record(
    aten.linalg_vector_norm.default,
    checks=[checks.statistic],
    corrections=[along_a_scalar, of_nothing, of_magnitudes, in_f32, norm],
)
record(
    aten.norm.ScalarOpt_dim,
    aten.norm.ScalarOpt_dim_dtype,
    checks=[checks.computed_in_floats],
    corrections=[along_a_scalar, of_nothing, of_magnitudes, in_f32, norm],
)
record(
    aten.norm.Scalar,
    aten.norm.ScalarOpt_dtype,
    checks=[checks.computed_in_floats],
    corrections=[of_magnitudes, in_f32, whole_norm],
)
record(aten._pdist_forward.default, corrections=[pdist])
record(aten._cdist_forward.default, checks=[checks.same_precision], corrections=[cdist])
