"""Keeps each Parameter object in a move to or from xla, as a move between CPU and CUDA does.

PyTorch makes a new one, because the two kinds of tensor cannot share their implementation. So
ties, hooks, attributes and an optimizer's hold on it would all be lost.
"""

import contextvars
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from .._xla.patches import Function, always, patch
from .._xla.swapping import give_hooks, swap_contents
from .._xla.tensor_info import is_xla_tensor

# Set during a move. It leads from a parameter's old contents, which a scripted module goes on
# holding, back to the parameter.
_successors = contextvars.ContextVar[WeakIdKeyDictionary]("successors")
# For each module, the names under which a move has met a parameter again. On stock each name gets
# its own. They are names, since swap_tensors() refuses a tensor that has a weak reference.
_tied = WeakIdKeyDictionary()


def _is_on_xla(module: nn.Module) -> bool:
    """It asks the module only what `_apply` does: `parameters` may be the program's own name."""
    has_one = any(map(is_xla_tensor, module._parameters.values()))
    return has_one or any(map(_is_on_xla, module.children()))


def _names_a_device(value: Any) -> bool:
    return isinstance(value, str | int | torch.device | Tensor)


def _involves_xla(module: nn.Module, *args: Any, **kwargs: Any) -> bool:
    if torch.compiler.is_compiling():
        return False
    targets = [getattr(each, "device", each) for each in (*args[:1], kwargs.get("device"))]
    if any(str(target).startswith("xla") for target in targets):
        return True
    return any(map(_names_a_device, targets)) and _is_on_xla(module)


def _leaves_xla(module: nn.Module, *args: Any, **kwargs: Any) -> bool:
    return not torch.compiler.is_compiling() and _is_on_xla(module)


@patch(nn.Module, "to", when=_involves_xla)
@patch(nn.Module, "to_empty", when=_involves_xla)
@patch(nn.Module, "cpu", when=_leaves_xla)
def move(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = _successors.set(WeakIdKeyDictionary())
    try:
        return stock(*args, **kwargs)
    finally:
        _successors.reset(token)


def _is_moving(*args: Any, **kwargs: Any) -> bool:
    if torch.compiler.is_compiling() or _successors.get(None) is None:
        return False
    return not (
        torch.__future__.get_overwrite_module_params_on_conversion()
        or torch.__future__.get_swap_module_params_on_conversion()
    )


@patch(nn.Module, "_apply", when=_is_moving)
def apply(
    stock: Function, module: nn.Module, fn: Callable[[Tensor], Tensor], recurse: bool = True
) -> Any:
    """Moves the module's own parameters one by one. The original then finds them in place."""
    for name in list(module._parameters.keys()):
        parameter = module._parameters[name]
        # A subclass converts itself in its own way.
        if type(parameter) is nn.Parameter and parameter not in _successors.get():
            if _swap(parameter, fn):
                module._parameters[name] = _successors.get()[parameter] = parameter
        elif parameter is not None and parameter in _successors.get():
            module._parameters[name] = _successors.get()[parameter]
            _tied.setdefault(module, set()).add(name)
    return stock(module, fn, recurse)


def _swap(parameter: nn.Parameter, convert: Callable[[Tensor], Tensor]) -> bool:
    """Gives the parameter new contents, if `convert` takes it to or from xla."""
    with torch.no_grad():
        contents = convert(parameter)
        # PyTorch makes new parameters in any move to or from meta.
        crosses = is_xla_tensor(contents) != is_xla_tensor(parameter)
        if not crosses or parameter.is_meta or contents.is_meta or type(contents) is not Tensor:
            return False
        other = nn.Parameter(contents, parameter.requires_grad)
        if parameter.grad is not None:
            other.grad = convert(parameter.grad).requires_grad_(parameter.grad.requires_grad)
    try:
        swap_contents(parameter, other)
    except RuntimeError:  # C++ code holds a weak reference to it.
        return False
    _successors.get()[other] = parameter
    return True


def is_tied(parameter: Tensor) -> bool:
    pairs = list(_tied.items())
    return any(
        module._parameters.get(name) is parameter for module, names in pairs for name in names
    )


def _copy_of(parameter: Tensor) -> nn.Parameter:
    copy = nn.Parameter(parameter.detach().clone(), parameter.requires_grad)
    vars(copy).update(vars(parameter))
    give_hooks(parameter, copy)
    return copy


@patch(
    "torch_xla.distributed.fsdp.xla_fully_sharded_data_parallel:XlaFullyShardedDataParallel",
    "_shard_parameters_",
    when=always,
)
def shard_parameters(stock: Function, wrapper: nn.Module, parameters: Iterable[Tensor]) -> Any:
    """FSDP empties what it shards, so it gets copies: a move may have kept a tie to the rest."""
    parameters = list(parameters)
    copies = {
        id(each): _copy_of(each)
        for each in parameters
        if type(each) is nn.Parameter and is_xla_tensor(each)
    }
    for module in wrapper.modules():
        for name, parameter in module._parameters.items():
            if id(parameter) in copies:
                module._parameters[name] = copies[id(parameter)]
    return stock(wrapper, [copies.get(id(each), each) for each in parameters])
