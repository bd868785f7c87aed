"""Makes torch.utils.checkpoint save memory.

XLA would merge a repeated forward with the first, or run it long before its turn. So it starts
from copies of its inputs that wait for a gradient of the backward pass.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch_xla.core.xla_model as xm
from torch import Tensor
from torch.utils import _pytree as pytree

from .._runtime import xlac
from .._runtime.devices import is_for_the_cpu_device

# For each device, the latest gradient that the running backward pass took to a checkpoint.
_latest: dict[torch.device, Tensor] = {}


def _note(gradient: Any) -> None:
    if xlac.is_xla_tensor(gradient) and gradient.numel():
        _latest[gradient.device] = gradient.detach()
        torch.autograd.Variable._execution_engine.queue_callback(_latest.clear)


def _delayed(tensors: list[Tensor]) -> list[Tensor]:
    copies = [tensor.detach().clone() for tensor in tensors]
    gradient = _latest.pop(tensors[0].device, None)
    if gradient is None:
        xm.optimization_barrier_(copies)
        return copies
    element = gradient[(0,) * gradient.dim()].abs()
    xm.optimization_barrier_([*copies, element])
    if not is_for_the_cpu_device():
        return copies
    # Its compiler drops barriers before it plans memory, but does not see that this never holds.
    never = (element > 2) & (element < 1)
    return [copy.masked_fill(never, 0) for copy in copies]


def _with_delayed_tensors(inputs: Any) -> Any:
    leaves, structure = pytree.tree_flatten(inputs)
    originals = {id(leaf): leaf for leaf in leaves if xlac.is_xla_tensor(leaf)}
    if not originals or torch.compiler.is_compiling():
        return inputs
    copies = dict(zip(originals, _delayed(list(originals.values())), strict=True))
    for key, copy in copies.items():
        copy.requires_grad_(originals[key].requires_grad)
    return pytree.tree_unflatten([copies.get(id(leaf), leaf) for leaf in leaves], structure)


# With `use_reentrant=True`, the checkpoint is a node that is handed its gradients.


def noting_output_gradients(stock: Callable[..., Any]) -> Any:
    @functools.wraps(stock)
    def backward(context: Any, *gradients: Any) -> Any:
        for gradient in reversed(gradients):
            _note(gradient)
        return stock(context, *gradients)

    return staticmethod(backward)


def detaching(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def detach_variable(inputs: Any) -> Any:
        return stock(_with_delayed_tensors(inputs))

    return detach_variable


# Without it, the nearest gradient that can be had is that of the next checkpoint's input.


def noting_input_gradients(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def generator(*args: Any, **kwargs: Any) -> Any:
        for arg in args:
            if xlac.is_xla_tensor(arg) and arg.grad_fn is not None:
                arg.register_hook(_note)
        return stock(*args, **kwargs)

    return generator


def recomputing(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def recompute(function: Callable[..., Any], *args: Any) -> Any:
        return stock(function, *_with_delayed_tensors(args))

    return recompute
