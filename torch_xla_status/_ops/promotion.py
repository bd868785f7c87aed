"""Type promotion and broadcasting. The guard itself mends a result whose dtype alone is wrong."""

from typing import Any

import torch
from torch import Tensor

from .registry import Op, corrects


@corrects("where.self")
def where(op: Op, condition: Tensor, left: Tensor, right: Tensor) -> Any:
    """Promotes the two branches."""
    dtype = torch.result_type(left, right)
    if left.dtype == right.dtype:
        return None
    return op(condition, left.to(condition.device, dtype), right.to(condition.device, dtype))


@corrects("xlogy.Tensor", "atan2")
def mixed_floats(op: Op, left: Any, right: Any) -> Any:
    """Promotes operands of different dtypes."""
    if not (torch.is_tensor(left) and torch.is_tensor(right)) or left.dtype == right.dtype:
        return None
    dtype = torch.result_type(left, right)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return op(left.to(dtype), right.to(dtype))


@corrects("erf", "erfc", "erfinv")
def of_integers(op: Op, input: Tensor) -> Any:
    """Converts integers to the default floating-point dtype."""
    return None if input.is_floating_point() else op(input.to(torch.get_default_dtype()))


@corrects("clamp.Tensor", "clamp_min.Tensor", "clamp_max.Tensor")
def clamp(op: Op, input: Tensor, *bounds: Tensor | None) -> Any:
    """Broadcasts and promotes the bounds."""
    given = [bound for bound in bounds if bound is not None]
    if all(b.dtype == input.dtype and b.shape in (input.shape, ()) for b in given):
        return None
    shape = torch.broadcast_shapes(input.shape, *(bound.shape for bound in given))
    dtype = input.dtype
    for bound in given:
        dtype = torch.promote_types(dtype, torch.result_type(input, bound))
    return op(
        *(t if t is None else t.to(input.device, dtype).expand(shape) for t in (input, *bounds))
    )


@corrects("masked_scatter")
def masked_scatter(op: Op, input: Tensor, mask: Tensor, source: Tensor) -> Any:
    """Broadcasts the mask, and takes a source of any shape."""
    if (
        input.shape == mask.shape
        and input.dim()
        and source.shape in (input.shape, (input.numel(),))
    ):
        return None
    input, mask = torch.broadcast_tensors(input, mask)
    if source.numel() == 0 or input.numel() == 0:
        return input.clone()
    positions = (mask.flatten().cumsum(0) - 1).clamp(0, source.numel() - 1)
    return source.flatten()[positions].view(input.shape).where(mask, input)


@corrects("normal.Tensor_Tensor")
def normal(op: Op, mean: Tensor, std: Tensor, generator: Any) -> Any:
    """Broadcasts `mean` against `std`."""
    if torch.broadcast_shapes(mean.shape, std.shape) == mean.shape:
        return None
    return op(*torch.broadcast_tensors(mean, std), generator)
