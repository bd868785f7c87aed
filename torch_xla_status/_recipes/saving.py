"""Saves tied tensors once. Stock makes a host copy for each name, and so unties them."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import torch_xla.core.xla_model as xm
from torch import Tensor

from .._xla import xlac
from .._xla.patches import Function, always, patch

# The pickler keeps each copy alive, for as long as it may meet the same contents again.
_copies = weakref.WeakValueDictionary[Hashable, Tensor]()


def _contents(tensor: Tensor) -> Hashable:
    """Is the same for a tensor and its `detach()`, until one of them is written to."""
    version = None if tensor.is_inference() else tensor._version
    return xlac.tensor_id(tensor), version, tensor.dtype, tensor.shape


def _is_plain_on_xla(tensor: Any = None, *rest: Any, **options: Any) -> bool:
    return type(tensor) is Tensor and xlac.is_xla_tensor(tensor)


@patch(Tensor, "_reduce_ex_internal", when=_is_plain_on_xla)
def reduce(stock: Function, tensor: Tensor, protocol: int) -> Any:
    rebuild, (copy, *rest) = stock(tensor, protocol)
    first = _copies.setdefault(_contents(tensor), copy)
    return rebuild, (copy if first is copy else first.detach(), *rest)


@patch(xm, "_maybe_convert_to_cpu", when=always)
def to_the_host(stock: Function, data: Any, convert: bool = True) -> Any:
    """`xm.save`, Trainer and Accelerate all save what this returns."""

    def tied(tensors: list[Tensor]) -> list[Tensor]:
        keys = list(map(_contents, tensors))
        distinct = dict(zip(keys, tensors, strict=True))
        copies = dict(zip(distinct, stock(list(distinct.values())), strict=True))
        pairs = zip(keys, tensors, strict=True)
        return [copies[key].detach().requires_grad_(each.requires_grad) for key, each in pairs]

    if not convert:
        return stock(data, convert)
    result = xm.ToXlaTensorArena(tied, _is_plain_on_xla).transform(data)
    # Stock makes it a plain dict, in which Accelerate would not look for ties.
    return OrderedDict(result) if isinstance(data, OrderedDict) else result
