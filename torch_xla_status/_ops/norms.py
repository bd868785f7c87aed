"""Norms and distances."""

import math

import torch
from torch import Tensor

from ._core import Dims, Dtype, Op, Result, aten, checks, record
from ._core.degenerate import along_a_scalar, every_dim, on_cpu_if_empty
from ._core.lowered import are_alike, decomposition, in_steps, of_floats
from ._core.precision import counter_of, in_f32


def of_magnitudes(op: Op, input: Tensor, dtype: Dtype = None) -> Tensor | None:
    """Measures complex numbers by their magnitudes."""
    if not input.is_complex():
        return None
    return op(input=input.abs(), dtype=dtype.to_real()) if dtype else op(input=input.abs())


def norm(
    input: Tensor, p: float | None, dim: Dims = None, keepdim: bool = False, dtype: Dtype = None
) -> Tensor | None:
    """Computes the infinity norms and the 0 norm, and norms over no named dimension."""
    if p not in (0, math.inf, -math.inf):
        if dim == [] and input.dim():
            return torch.linalg.vector_norm(input, p or 2, None, keepdim, dtype=dtype)
        return None
    size, dims = input.to(dtype or input.dtype).abs(), dim or every_dim(input)
    if p == 0:
        return (size != 0).sum(dims, keepdim, dtype=counter_of(size)).to(size.dtype)
    return (size.amax if p == math.inf else size.amin)(dims, keepdim)


def vector_norm(input: Tensor, ord: float, dim: Dims, keepdim: bool, dtype: Dtype) -> Tensor | None:
    """Computes the infinity norms and the 0 norm, and norms over no named dimension."""
    return norm(input, ord, dim, keepdim, dtype)


def _distances(differences: Tensor, order: float) -> Tensor:
    if order == 0:  # Unlike the 0 norm, this count keeps NaN.
        sizes = differences.abs()
        return sizes.masked_fill(sizes > 0, 1).sum(-1)
    return torch.linalg.vector_norm(differences, order, -1)


def pdist(input: Tensor, p: float) -> Tensor | None:
    """Computes the infinity norm and the 0 norm."""
    if p not in (0, math.inf):
        return None
    first, second = torch.triu_indices(len(input), len(input), 1, device="cpu").to(input.device)
    return _distances(input[first] - input[second], p)


def cdist(op: Op, x1: Tensor, x2: Tensor, p: float) -> Result:
    """Broadcasts the batch, and computes the infinity norm and the 0 norm."""
    if x1.shape[:-2] == x2.shape[:-2] and p not in (0, math.inf):
        return None
    if x1.shape[-1] == 0:  # Points with no coordinates have no infinity norm.
        return on_cpu_if_empty(op, x1)
    return _distances(x1.unsqueeze(-2) - x2.unsqueeze(-3), p)


def _other_dims(tensor: Tensor, dim: int) -> list[int]:
    return [each for each in every_dim(tensor) if each != dim % tensor.dim()]


def _is_by_slice(direction: Tensor, length: Tensor, dim: int) -> bool:
    shape = [1 if each != dim else size for each, size in enumerate(direction.shape)]
    return direction.dim() > 1 and list(length.shape) == shape


def weight_norm(v: Tensor, g: Tensor, dim: int) -> tuple[Tensor, Tensor] | None:
    """A norm and a product."""
    if not _is_by_slice(direction=v, length=g, dim=dim):
        return None
    wide = v.to(torch.promote_types(v.dtype, torch.float32))
    norms = wide.square().sum(_other_dims(v, dim), True).sqrt()
    return (wide * (g / norms)).to(v.dtype), norms


def weight_norm_backward(
    grad_w: Tensor, saved_v: Tensor, saved_g: Tensor, saved_norms: Tensor, dim: int
) -> Result:
    """A projection."""
    grad, direction, length, norms = grad_w, saved_v, saved_g, saved_norms
    fits = (grad.shape, norms.shape) == (direction.shape, length.shape)
    if not (fits and are_alike(grad, direction, length) and _is_by_slice(direction, length, dim)):
        return None
    unit, wide = direction / norms, grad.to(norms.dtype)
    along = (wide * unit).sum(_other_dims(direction, dim), True)
    return ((wide - unit * along) * (length / norms)).to(grad.dtype), along.to(grad.dtype)


record(
    aten._weight_norm_interface.default,
    lowering=in_steps(of_floats(weight_norm)),
    name="weight_norm",
)
record(aten._weight_norm_interface_backward.default, lowering=in_steps(weight_norm_backward))
record(aten.renorm.default, lowering=decomposition)
record(
    aten.linalg_vector_norm.default,
    checks=[checks.statistic],
    corrections=[along_a_scalar, on_cpu_if_empty, of_magnitudes, in_f32, vector_norm],
)
record(
    aten.norm.ScalarOpt_dim,
    aten.norm.ScalarOpt_dim_dtype,
    checks=[checks.computed_in_floats],
    corrections=[along_a_scalar, on_cpu_if_empty, of_magnitudes, in_f32, norm],
)
record(
    aten.norm.Scalar,
    aten.norm.ScalarOpt_dtype,
    checks=[checks.computed_in_floats],
    corrections=[of_magnitudes, in_f32, norm],
)
record(aten._pdist_forward.default, corrections=[on_cpu_if_empty, pdist])
record(aten._cdist_forward.default, checks=[checks.same_precision], corrections=[cdist])
