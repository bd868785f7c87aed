"""Lets gradients through the `XLAShardedTensor` that `mark_sharding` returns.

On stock that wrapper is a constant to autograd, and a backward that meets it fails. So a call that
autograd would record is made on the wrapped tensors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch_xla.distributed.spmd import XLAShardedTensor, xla_sharding

from .._xla.gradients import needs_gradient
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_plain_xla_tensor


class _Link(torch.autograd.Function):
    """Gives a wrapper its tensor's history, or the reverse. An autograd.Function sees only one."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, result: list[Tensor]) -> Tensor:
        return result[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return xla_sharding.unwrap_sharded_tensor(gradient), None


def _linked(tensor: Tensor, wrapper: Tensor) -> Tensor:
    return _Link.apply(tensor, [wrapper]) if needs_gradient([tensor]) else wrapper


def _unwrapped(wrapper: Any) -> Tensor:
    with torch._C.DisableTorchFunctionSubclass():
        is_a_functions_result = wrapper.requires_grad and not wrapper.global_tensor.requires_grad
        if is_a_functions_result:
            return _Link.apply(wrapper, [wrapper.global_tensor.detach()])
    return wrapper.global_tensor


def _needs_a_link(t: Any = None, *rest: Any, **options: Any) -> bool:
    return not torch.compiler.is_compiling() and is_plain_xla_tensor(t) and needs_gradient([t])


@patch(xla_sharding, "wrap_as_sharded_tensor", when=_needs_a_link)
def wrap(stock: Function, t: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _linked(t, stock(t, *args, **kwargs))


def _writes_to_a_leaf(func: Any, first: Any) -> bool:
    """Stock allows that through a wrapper."""
    name = getattr(func, "__name__", "")
    writes = name in ("__set__", "__setitem__") or name.endswith("_") != name.endswith("__")
    tensor = getattr(first, "global_tensor", None)
    return writes and tensor is not None and tensor.is_leaf and tensor.requires_grad


def _is_recorded(cls: Any = None, func: Any = None, types: Any = (), *given: Any) -> bool:
    """A wrapper that is a leaf of its own, as a Parameter is, keeps stock's way."""
    if torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return False
    tensors = [each for each in pytree.tree_leaves(given) if isinstance(each, Tensor)]
    wrappers = [each for each in tensors if isinstance(each, XLAShardedTensor)]
    if not (wrappers and all(hasattr(each, "global_tensor") for each in wrappers)):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        if any(each.requires_grad and each.is_leaf for each in wrappers):
            return False
        is_needed = needs_gradient([*tensors, *(each.global_tensor for each in wrappers)])
        return is_needed and not _writes_to_a_leaf(func, tensors[0])


@patch(XLAShardedTensor, "__torch_function__", when=_is_recorded)
def call(
    stock: Function, cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    def wrapped(result: Tensor) -> Tensor:
        return _linked(result, XLAShardedTensor(result)) if is_plain_xla_tensor(result) else result

    args, kwargs = pytree.tree_map_only(XLAShardedTensor, _unwrapped, (args, kwargs or {}))
    results = func(*args, **kwargs)
    if isinstance(results, torch.Size):  # pytree would make it a tuple.
        return results
    return pytree.tree_map_only(Tensor, wrapped, results)
