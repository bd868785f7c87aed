"""A move to or from xla makes new parameters, where a move between other devices keeps them."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from .._errors.user_lines import Line, user_line
from .._runtime import xlac

# The parameters that a move has replaced, for as long as something else holds on to them.
_left_behind = WeakIdKeyDictionary()


def keeping_ties(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def _apply(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        before = [
            (owner, name, parameter)
            for owner in module.modules()
            for name, parameter in owner._parameters.items()
            if parameter is not None
        ]
        result = stock(module, *args, **kwargs)
        successors: dict[int, nn.Parameter] = {}
        for owner, name, old in before:
            new = owner._parameters.get(name)
            if new is not None and xlac.is_xla_tensor(new) != xlac.is_xla_tensor(old):
                owner._parameters[name] = successors.setdefault(id(old), new)
                _left_behind[old] = None
        return result

    return _apply


def warn_if_stranded(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Runs after a step, when even a closure has had its turn to make gradients.

    The optimizer is not repaired: libraries such as Accelerate look up the old parameters in it.
    """
    if torch.compiler.is_compiling() or not _left_behind:
        return
    held = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    stranded = [parameter for parameter in held if parameter in _left_behind]
    if not stranded or any(parameter.grad is not None for parameter in stranded):
        return
    for parameter in stranded:
        _left_behind.pop(parameter, None)
    line = user_line() or Line(__file__, 0)
    message = (
        f"This {type(optimizer).__name__} optimizer does not train the model: moving a module to "
        f"or from xla replaces its parameters, and the optimizer holds {len(stranded)} of the old "
        'ones. Create the optimizer after `model.to("xla")`.'
    )
    warnings.warn_explicit(message, UserWarning, line.file, line.number)
