"""Corrections that many families share, for tensors with no dimensions or no elements."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .records import Op, uploaded


def lift(value: Any) -> Any:
    return value.reshape(1) if isinstance(value, Tensor) and value.dim() == 0 else value


def along_a_scalar(op: Op, input: Tensor, *rest: Any) -> Any:
    """Gives a 0-d tensor the one dimension that `dim` may name."""
    if input.dim() > 0 or not any(type(arg) is int or (type(arg) is list and arg) for arg in rest):
        return None
    result = op(lift(input), *map(lift, rest))
    return pytree.tree_map(lambda tensor: tensor.reshape(()), result)


def of_nothing(op: Op, input: Tensor, *rest: Any) -> Any:
    """Takes the result for an empty tensor from CPU, which needs no values for it."""
    if input.numel() > 0:
        return None

    def blank(tensor: Tensor) -> Tensor:
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")

    result = op(*pytree.tree_map_only(Tensor, blank, (input, *rest)))
    return uploaded(result, input.device)


def every_dim(input: Tensor) -> list[int]:
    return list(range(input.dim()))


def over_no_named_dim(op: Op, input: Tensor, dims: list[int] | None, *rest: Any) -> Any:
    """Reduces every dimension when `dim` is empty."""
    return op(input, every_dim(input), *rest) if dims == [] and input.dim() else None
