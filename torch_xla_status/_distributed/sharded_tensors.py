"""Makes what `mark_sharding` returns work beside autograd and plain tensors.

On stock that is an `XLAShardedTensor`, a wrapper which is a constant to autograd, and a backward
that meets one fails. An op on it and a plain tensor gives a wrapper with no `global_tensor`, which
cannot be marked or saved. So both kinds of call are made on the wrapped tensors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import get_default_nowrap_functions
from torch.utils import _pytree as pytree
from torch_xla.distributed.spmd import XLAShardedTensor, xla_sharding

from .._xla.gradients import needs_gradient
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_plain_xla_tensor


class ShardedResult(Tensor):
    """A plain tensor that prints as a wrapper does and has its `global_tensor`, as do its results.

    Only its class is changed. `as_subclass` would make a view, and a write drops a view's hooks.
    """

    @property
    def global_tensor(self) -> Tensor:
        return self.as_subclass(Tensor)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"XLAShardedTensor({self.global_tensor})"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not torch.compiler.is_compiling():
            operands = _tensors_in(args, kwargs)
            if any(type(each) is cls for each in operands):
                return _call_on_plain_tensors(func, args, kwargs or {}, operands)
        with torch._C.DisableTorchFunctionSubclass():  # As for the bound of a slice.
            return func(*args, **(kwargs or {}))


def _tensors_in(*values: Any) -> list[Tensor]:
    return [each for each in pytree.tree_leaves(values) if isinstance(each, Tensor)]


def _call_on_plain_tensors(func: Any, args: Any, kwargs: Any, operands: list[Tensor]) -> Any:
    """`__torch_function__` stays on, for the wrappers that a backward or a hook may meet."""
    changed: list[Any] = [each for each in operands if type(each) is ShardedResult]
    try:
        for each in changed:
            each.__class__ = Tensor
        result = func(*args, **kwargs)
        # A compiled backward refuses a gradient of another class.
        is_a_gradient = torch._C._current_autograd_node() is not None
        if not (is_a_gradient or func in get_default_nowrap_functions()):
            given, results = set(map(id, operands)), _tensors_in(result)
            changed += [each for each in results if type(each) is Tensor and id(each) not in given]
        return result
    finally:
        for each in changed:
            each.__class__ = ShardedResult


class _WithoutDispatch(XLAShardedTensor):  # type: ignore[misc]
    __torch_dispatch__ = torch._C._disabled_torch_dispatch_impl


def _view_of(tensor: Tensor) -> Tensor:
    """Returns a wrapper that is a view of the tensor. They have one history, whoever writes."""
    view: Any = tensor.as_subclass(_WithoutDispatch)
    view.__class__, view.global_tensor = XLAShardedTensor, tensor
    view.mesh_shape = view.partition_spec = view._cached_spec = None
    return view


def _is_a_view(wrapper: Tensor) -> bool:
    return not torch._C._dispatch_keys(wrapper).has(torch._C.DispatchKey.Python)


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
    if t.is_leaf:  # A view would keep a weight's old buffer after each update.
        return _StandIn.apply(t, [stock(t, *args, **kwargs)])
    return stock(_view_of(t), *args, **kwargs)


def _can_be_unwrapped(value: Any) -> bool:
    """A wrapper with a history of its own, as a Parameter has, keeps stock's way."""
    if not (isinstance(value, XLAShardedTensor) and hasattr(value, "global_tensor")):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        return _is_a_view(value) or not value.requires_grad or hasattr(value.grad_fn, "stands_in")


def _is_unwrapped(cls: Any = None, func: Any = None, types: Any = (), *given: Any) -> bool:
    if torch.compiler.is_compiling():
        return False
    tensors = _tensors_in(given)
    if not any(map(_can_be_unwrapped, tensors)):
        return False
    with torch._C.DisableTorchFunctionSubclass():
        return any(each.requires_grad or is_plain_xla_tensor(each) for each in tensors)


@patch(XLAShardedTensor, "__torch_function__", when=_is_unwrapped)
def call(
    stock: Function, cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    first: Any = args[0] if args else None
    is_wrapper = _can_be_unwrapped(first)
    args, kwargs = pytree.tree_map_only(
        _can_be_unwrapped, xla_sharding.unwrap_sharded_tensor, (args, kwargs or {})
    )
    if is_wrapper and func is Tensor.detach:  # nn.Parameter needs it to keep the class.
        return _view_of(args[0].detach())
    name = getattr(func, "__name__", "")
    writes = name == "__setitem__" or name.endswith("_") != name.endswith("__")
    # Stock allows a write to a weight through its wrapper.
    is_recorded = torch.is_grad_enabled() and not (
        writes and is_wrapper and args[0].is_leaf and args[0].requires_grad
    )
    with torch.set_grad_enabled(is_recorded):
        result = _call_on_plain_tensors(func, args, kwargs, _tensors_in(args, kwargs))
    if not (is_wrapper and result is args[0]):
        return result
    # A write may have given a constant a history.
    return first if result.is_leaf or _is_a_view(first) else result
