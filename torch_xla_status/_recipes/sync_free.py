"""torch_xla's sync-free optimizers, which skip a step on the device if `found_inf` is set."""

import threading
from typing import Any

import torch
import wrapt
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .._xla.patches import Function, always, patch

_SYNC_FREE = "torch_xla.amp.syncfree"


class _Step(threading.local):
    decoupled: frozenset[int] = frozenset()  # The ids of the weights whose decay is AdamW's.


_step = _Step()


def _note_decoupled_weights(optimizer: Any, *_: Any) -> None:
    if not torch.compiler.is_compiling():
        groups = (each for each in optimizer.param_groups if each.get("decoupled_weight_decay"))
        _step.decoupled = frozenset(id(weight) for each in groups for weight in each["params"])


# PyTorch wraps each optimizer's `step`, so that a patch of it could not be removed.
wrapt.register_post_import_hook(
    lambda _: register_optimizer_step_pre_hook(_note_decoupled_weights), _SYNC_FREE
)


def _in_one_dtype(stock: Function, found_inf: Tensor, *lists: list[Tensor], **options: Any) -> None:
    """Stock's update mixes the dtypes of the weight and of `found_inf`, which XLA refuses.

    `lists` are the steps, the weights, their gradients and their state.
    """
    for given in zip(*lists, strict=True):
        dtype = torch.promote_types(given[1].dtype, found_inf.dtype)
        wide = [each.to(dtype) for each in given]
        stock(found_inf.to(dtype), *([each] for each in wide), **options)
        for position, (old, new) in enumerate(zip(given, wide, strict=True)):
            if position != 2 and old is not new:
                old.copy_(new)


@patch(f"{_SYNC_FREE}._functional", "adam_step", when=always)
def adam_step(stock: Function, found_inf: Tensor, /, *lists: list[Tensor], **options: Any) -> None:
    """Stock ignores `decoupled_weight_decay`, and counts its steps in the dtype of `found_inf`."""
    found_inf = found_inf.to(torch.promote_types(found_inf.dtype, torch.float32))
    for step in lists[0]:
        if step.dtype not in (torch.float32, torch.float64):
            step.data = step.float()
    options["use_adamw"] |= any(id(weight) in _step.decoupled for weight in lists[1])
    _in_one_dtype(stock, found_inf, *lists, **options)


@patch(f"{_SYNC_FREE}._functional", "sgd_step", when=always)
def sgd_step(stock: Function, found_inf: Tensor, /, *lists: list[Any], **options: Any) -> None:
    """With `maximize`, stock turns the weight decay round too."""
    steps, weights, gradients, buffers = lists
    if options["maximize"] and options["weight_decay"]:
        gradients, options["maximize"] = [-each for each in gradients], False
    pairs = zip(buffers, gradients, strict=True)
    buffers[:] = [gradient.detach().clone() if old is None else old for old, gradient in pairs]
    _in_one_dtype(stock, found_inf, steps, weights, gradients, buffers, **options)
