"""Clamps."""

from typing import Any

import torch
from torch import Tensor

from .._C import checks
from .records import Op, aten, record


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


record(aten.clamp.default, checks=[checks.clamp])
record(aten.clamp.Tensor, checks=[checks.clamp], corrections=[clamp])
record(aten.clamp_min.Tensor, aten.clamp_max.Tensor, checks=[checks.real], corrections=[clamp])
