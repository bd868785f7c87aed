"""Extremes and sorting."""

from typing import Any

import torch
from torch import Tensor

from .._C import Layer, checks
from .degenerate import along_a_scalar, of_nothing, over_no_named_dim
from .records import Op, aten, record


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
