"""Makes torch.utils.checkpoint save memory.

XLA would merge a repeated forward with the first, or run it long before its turn. So it starts
from copies of its inputs that wait for a gradient of the backward pass.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch_xla.core.xla_model as xm
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils import checkpoint

from .. import _C
from .._xla.patches import Function, patch
from .._xla.targets import CPUS
from .._xla.tensor_info import is_xla_tensor

# For each device, the latest gradient that its running backward pass took to a checkpoint.
_latest: dict[torch.device, Tensor] = {}


def _may_copy(value: Any) -> bool:
    """Whether a copy can stand for it: a subclass or an attribute would be lost."""
    return type(value) is Tensor and is_xla_tensor(value) and not vars(value)


def _has_one_to_copy(*args: Any, **kwargs: Any) -> bool:
    return not torch.compiler.is_compiling() and any(map(_may_copy, args))


def _forget(device: torch.device) -> None:
    _latest.pop(device, None)


def _note(gradient: Any) -> None:
    if is_xla_tensor(gradient) and gradient.numel():
        device = gradient.device
        _latest[device] = gradient.detach()
        torch.autograd.Variable._execution_engine.queue_callback(lambda: _forget(device))


def _delayed(tensors: list[Tensor]) -> list[Tensor]:
    copies = [tensor.detach().clone() for tensor in tensors]
    gradient = _latest.pop(tensors[0].device, None)
    if gradient is None:
        xm.optimization_barrier_(copies)
        return copies
    element = gradient[(0,) * gradient.dim()].abs()
    xm.optimization_barrier_([*copies, element])
    if _C.current_target() not in CPUS:
        return copies
    # Its compiler drops barriers before it plans memory, but does not see that this never holds.
    never = (element > 2) & (element < 1)
    return [copy.masked_fill(never, 0) for copy in copies]


def _with_delayed_tensors(inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Leaves containers alone: they, and the tensors in them, are the program's own objects."""
    device = next(each.device for each in inputs if _may_copy(each))
    # One that is in a container too must stay the same object, as attention asks `query is key`.
    nested = set(map(id, pytree.tree_leaves([each for each in inputs if not _may_copy(each)])))
    own = (each for each in inputs if _may_copy(each) and each.device == device)
    if not (originals := {id(each): each for each in own if id(each) not in nested}):
        return tuple(inputs)
    copies = dict(zip(originals, _delayed(list(originals.values())), strict=True))
    for key, copy in copies.items():
        copy.requires_grad_(originals[key].requires_grad)
    return tuple(copies.get(id(each), each) for each in inputs)


# With `use_reentrant=True`, the checkpoint is a node that is handed its gradients.


def _has_an_xla_gradient(*args: Any, **kwargs: Any) -> bool:
    return any(map(is_xla_tensor, args))


@patch(checkpoint.CheckpointFunction, "backward", when=_has_an_xla_gradient)
def backward(stock: Function, context: Any, *gradients: Any) -> Any:
    for gradient in reversed(gradients):
        _note(gradient)
    results = stock(context, *gradients)
    # A function that writes to an argument has done so again, to its copy.
    for original, copy in vars(context).pop("delayed_inputs", ()):
        if copy is not original and copy._version > 0:
            original.detach().copy_(copy.detach())
    return results


def _starts_a_recomputation(inputs: Any = None, *rest: Any, **options: Any) -> bool:
    """Other libraries call detach_variable() too, for tensors that share the inputs' memory."""
    node = torch._C._current_autograd_node()
    is_torchs = getattr(node, "_forward_cls", None) is checkpoint.CheckpointFunction
    return is_torchs and isinstance(inputs, tuple) and _has_one_to_copy(*inputs)


@patch(checkpoint, "detach_variable", when=_starts_a_recomputation)
def detach_variable(stock: Function, inputs: tuple[Any, ...]) -> Any:
    delayed, node = _with_delayed_tensors(inputs), torch._C._current_autograd_node()
    vars(node)["delayed_inputs"] = list(zip(inputs, delayed, strict=True))
    return stock(delayed)


# Without it, the nearest gradient that can be had is that of the next checkpoint's input.


@patch(checkpoint, "_checkpoint_without_reentrant_generator", when=_has_one_to_copy)
def generator(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    for arg in args:
        if _may_copy(arg) and arg.grad_fn is not None:
            arg.register_hook(_note)
    return stock(*args, **kwargs)


@patch(checkpoint, "_run_fn_with_dynamo_disabled", when=_has_one_to_copy)
def recompute(stock: Function, function: Function, *args: Any) -> Any:
    return stock(function, *_with_delayed_tensors(args))
