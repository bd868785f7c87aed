"""What many families share, for tensors with no dimensions or no elements."""

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..._xla.tensor_info import is_xla_tensor
from .op import Op, Result


def lift(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() else tensor.reshape(1)


def along_a_scalar(op: Op) -> Result:
    """Gives a 0-d tensor the one dimension that `dim` may name."""
    first, *others = op.arguments.values()
    if first.dim() > 0 or not any(type(a) is int or (type(a) is list and a) for a in others):
        return None
    return pytree.tree_map(lambda tensor: tensor.reshape(()), op.mapped(lift))


def _on_blanks(op: Op) -> Result:
    def blank(tensor: Tensor) -> Tensor:
        zero = torch.zeros((), dtype=tensor.dtype, device="cpu")
        return zero.expand(tensor.shape) if is_xla_tensor(tensor) else tensor

    return op.mapped(blank)


def _uploaded(results: Result, like: Tensor) -> Result:
    """Makes CPU tensors the results of a graph. torch.compile can return no others."""
    return pytree.tree_map_only(Tensor, lambda tensor: tensor.to(like.device).clone(), results)


def on_cpu_if_empty(op: Op, input: Tensor) -> Result:
    """Takes the result for an empty tensor from CPU, which needs no values for it."""
    return None if input.numel() > 0 else _uploaded(_on_blanks(op), input)


def empty_result_for_empty_input(op: Op) -> Result:
    """The same for any op and any of its tensors, but only if the result is empty too."""
    tensors = list(filter(is_xla_tensor, op.tensors))
    if all(tensor.numel() for tensor in tensors) or op.overload._schema.is_mutable:
        return None
    try:
        result = _on_blanks(op)
    except (RuntimeError, IndexError, ValueError):  # The fallback raises it, for the real values.
        return None
    is_empty = all(each is None or each.numel() == 0 for each in pytree.tree_leaves(result))
    return _uploaded(result, tensors[0]) if is_empty else None


def every_dim(input: Tensor) -> list[int]:
    return list(range(input.dim()))


def over_no_named_dim(op: Op, input: Tensor, dim: list[int] | None) -> Result:
    """Reduces every dimension when `dim` is empty."""
    return op(dim=every_dim(input)) if dim == [] and input.dim() else None
