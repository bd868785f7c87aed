"""Makes what `mark_sharding` returns work beside autograd and plain tensors.

On stock that is an `XLAShardedTensor`, a wrapper which is a constant to autograd, and a backward
that meets one fails. An op on it and a plain tensor gives a wrapper with no `global_tensor`, which
cannot be marked or saved. So both kinds of call are made on the wrapped tensors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch_xla.distributed.spmd import XLAShardedTensor, xla_sharding

from .._xla.gradients import needs_gradient
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_plain_xla_tensor


class ShardedView(Tensor):
    """A view of an activation, with its wrapper's attributes. A write changes one history."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._wrapper, name)


class _StandIn(torch.autograd.Function):
    """Makes a wrapper stand for a leaf, in an autograd.Function too, which unwraps nothing."""

    @staticmethod
    def forward(ctx: Any, leaf: Tensor, wrapper: list[Tensor]) -> Tensor:
        ctx.stands_in = True
        return wrapper[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return xla_sharding.unwrap_sharded_tensor(gradient), None


def _is_differentiable(t: Any = None, *rest: Any, **options: Any) -> bool:
    return not torch.compiler.is_compiling() and is_plain_xla_tensor(t) and needs_gradient([t])


@patch(xla_sharding, "wrap_as_sharded_tensor", when=_is_differentiable)
def wrap(stock: Function, t: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    wrapper = stock(t, *args, **kwargs)
    if t.is_leaf:
        return _StandIn.apply(t, [wrapper])
    view = t.as_subclass(ShardedView)
    vars(view)["_wrapper"] = wrapper
    return view


def _is_unwrapped(cls: Any = None, func: Any = None, types: Any = (), *given: Any) -> bool:
    """A wrapper with a history of its own, as a Parameter has, keeps stock's way."""
    if torch.compiler.is_compiling():
        return False
    tensors = [each for each in pytree.tree_leaves(given) if isinstance(each, Tensor)]
    with torch._C.DisableTorchFunctionSubclass():
        tracked = [
            each for each in tensors if isinstance(each, XLAShardedTensor) and each.requires_grad
        ]
        if tracked:
            return all(hasattr(each.grad_fn, "stands_in") for each in tracked)
        return needs_gradient(tensors) or any(map(is_plain_xla_tensor, tensors))


@patch(XLAShardedTensor, "__torch_function__", when=_is_unwrapped)
def call(
    stock: Function, cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    first = args[0] if args else None
    args, kwargs = pytree.tree_map_only(
        XLAShardedTensor, xla_sharding.unwrap_sharded_tensor, (args, kwargs or {})
    )
    is_wrapper = isinstance(first, XLAShardedTensor)
    name = getattr(func, "__name__", "")
    writes = name == "__setitem__" or name.endswith("_") != name.endswith("__")
    # Stock allows a write to a weight through its wrapper.
    is_recorded = torch.is_grad_enabled() and not (
        writes and is_wrapper and args[0].is_leaf and args[0].requires_grad
    )
    with torch.set_grad_enabled(is_recorded):
        result = func(*args, **kwargs)
    if not (is_wrapper and result is args[0]):
        return result
    return first if result.is_leaf else result  # A write may have given it a history.
