"""Makes what `mark_sharding` returns work beside autograd and plain tensors.

On stock that is an `XLAShardedTensor`, a wrapper which is a constant to autograd, and a backward
that meets one fails. An op on it and a plain tensor gives a wrapper with no `global_tensor`, which
cannot be marked or saved. So both kinds of call are made on the wrapped tensors, and give a
`ShardedView`.
"""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.overrides import get_default_nowrap_functions
from torch.utils import _pytree as pytree
from torch_xla.distributed.spmd import XLAShardedTensor, xla_sharding

from .._xla.gradients import needs_gradient
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_plain_xla_tensor


class ShardedView(XLAShardedTensor):  # type: ignore[misc]
    """An `XLAShardedTensor` that wraps nothing: it has the values and the history itself."""

    __torch_dispatch__ = torch._C._disabled_torch_dispatch_impl
    mesh_shape = partition_spec = _cached_spec = _marked = None

    @property
    def global_tensor(self) -> Tensor:
        if self._marked is not None:
            return self._marked
        # A new view would not have the shards.
        return self if self.partition_spec is not None else self.as_subclass(Tensor)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        others = [each for each in types if each not in (cls, Tensor)]
        if others:
            return XLAShardedTensor.__torch_function__(func, others, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            if func in get_default_nowrap_functions() or (args and result is args[0]):
                return result
            if isinstance(result, Tensor):
                return _view(result)
            return pytree.tree_map_only(Tensor, _view, result)

    def __repr__(self) -> str:
        return f"XLAShardedTensor({self.as_subclass(Tensor)})"

    def __format__(self, specification: str) -> str:
        return format(self.as_subclass(Tensor), specification) if specification else repr(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return copy.deepcopy(self.as_subclass(Tensor), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)


def _view(tensor: Tensor) -> Any:
    """Autograd refuses a write to a view that was made under no_grad, as in a Function."""
    if isinstance(tensor, XLAShardedTensor):
        return tensor
    if torch.is_grad_enabled() or tensor.requires_grad:
        return tensor.as_subclass(ShardedView)
    return Tensor._make_subclass(ShardedView, tensor)


def _is_a_view(t: Any = None) -> bool:
    return isinstance(t, ShardedView)


@patch(xla_sharding, "unwrap_sharded_tensor", when=_is_a_view)
def unwrap(stock: Function, t: ShardedView) -> Tensor:
    """A sharding is set on the result, and later ops read the view itself."""
    return t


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
    if torch.compiler.is_compiling() or isinstance(t, XLAShardedTensor):
        return False
    return is_plain_xla_tensor(t) and needs_gradient([t])


@patch(xla_sharding, "wrap_as_sharded_tensor", when=_is_differentiable)
def wrap(stock: Function, t: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if t.is_leaf:
        return _StandIn.apply(t, [stock(t, *args, **kwargs)])
    view = _view(t)
    view._marked = t
    return stock(view, *args, **kwargs)


def _is_a_wrapper(value: Any) -> bool:
    return isinstance(value, XLAShardedTensor) and not _is_a_view(value)


def _can_be_unwrapped(wrapper: Tensor) -> bool:
    """One with a history of its own, as a Parameter has, keeps stock's way. So do its results."""
    if wrapper.requires_grad:
        return hasattr(wrapper.grad_fn, "stands_in")
    return hasattr(wrapper, "global_tensor")


def _is_unwrapped(cls: Any = None, func: Any = None, types: Any = (), *given: Any) -> bool:
    if torch.compiler.is_compiling():
        return False
    tensors = [each for each in pytree.tree_leaves(given) if isinstance(each, Tensor)]
    with torch._C.DisableTorchFunctionSubclass():
        return all(map(_can_be_unwrapped, filter(_is_a_wrapper, tensors))) and any(
            each.requires_grad or is_plain_xla_tensor(each) for each in tensors
        )


@patch(XLAShardedTensor, "__torch_function__", when=_is_unwrapped)
def call(
    stock: Function, cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    first = args[0] if args else None
    args, kwargs = pytree.tree_map_only(
        XLAShardedTensor, xla_sharding.unwrap_sharded_tensor, (args, kwargs or {})
    )
    name = getattr(func, "__name__", "")
    writes = name == "__setitem__" or name.endswith("_") != name.endswith("__")
    # Stock allows a write to a weight through its wrapper.
    is_recorded = torch.is_grad_enabled() and not (
        writes and _is_a_wrapper(first) and args[0].is_leaf and args[0].requires_grad
    )
    with torch.set_grad_enabled(is_recorded):
        result = ShardedView.__torch_function__(func, (), args, kwargs)
    if not (_is_a_wrapper(first) and result is args[0]):
        return result
    return first if result.is_leaf else _view(result)  # A write may have given it a history.
