"""Keeps tensors tied in a file or a copy. Stock copies each name's tensor, which unties them."""

import collections
import contextvars
import weakref
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm
from torch import Tensor

from .. import _C
from .._xla.patches import Function, always, patch
from .._xla.tensor_info import is_xla_tensor, tensor_id
from .loading import sources

# By the tensor's id. The pickler keeps each copy alive, for as long as it may meet a tie to it.
_copies = weakref.WeakValueDictionary[int, Tensor]()
_is_in_save = contextvars.ContextVar("is_in_save", default=False)


def _is_plain_on_xla(tensor: Any = None, *rest: Any, **options: Any) -> bool:
    return type(tensor) is Tensor and is_xla_tensor(tensor)


def _have_the_same_bytes(first: Tensor, second: Tensor) -> bool:
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    return is_alike and torch.equal(
        *(t.detach().flatten().view(torch.uint8) for t in (first, second))
    )


@patch(Tensor, "_reduce_ex_internal", when=_is_plain_on_xla)
def reduce(stock: Function, tensor: Tensor, protocol: int) -> Any:
    rebuild, (copy, *rest) = stock(tensor, protocol)
    first = _copies.get(key := tensor_id(tensor))
    if first is not None and _have_the_same_bytes(first, copy):
        copy = first.detach()
    else:
        _copies[key] = copy
    sources[copy] = weakref.ref(tensor)
    return rebuild, (copy, *rest)


def _is_a_wrapper_on_xla(tensor: Any = None, *rest: Any, **options: Any) -> bool:
    return _is_plain_on_xla(tensor) and torch._is_functional_tensor(tensor)


@patch(Tensor, "__deepcopy__", when=_is_a_wrapper_on_xla)
def deepcopy(stock: Function, tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
    """Once a second tensor of a storage is copied, both become views of one copy of its base."""
    if id(tensor) in memo:
        return memo[id(tensor)]
    copy, storage = stock(tensor, memo), tensor.untyped_storage()._cdata
    first, its_copy = memo.setdefault(("first view", storage), (tensor, copy))
    if first is not tensor and torch_xla.runtime.is_spmd():  # A view would lose its sharding.
        if tensor_id(first) == tensor_id(tensor):
            copy.data = its_copy
    elif first is not tensor:
        if ("base", storage) not in memo:
            memo["base", storage] = torch._to_functional_tensor(_C.base_of(tensor)).clone()
            its_copy.data = _C.same_view_of(memo["base", storage], first)
        copy.data = _C.same_view_of(memo["base", storage], tensor)
    return copy


@patch(xm, "save", when=always)
def save(stock: Function, /, *args: Any, **kwargs: Any) -> None:
    token = _is_in_save.set(True)
    try:
        stock(*args, **kwargs)
    finally:
        _is_in_save.reset(token)


@patch(xm, "_maybe_convert_to_cpu", when=always)
def to_the_host(stock: Function, data: Any, convert: bool = True) -> Any:
    """`xm.save`, Trainer and Accelerate all save what this returns.

    For the last two, tied tensors become separate parts of one storage. Both libraries then write a
    tie once if they expect it. Trainer would refuse an overlap that the model has not declared.
    """

    def copies_of(tensors: list[Tensor]) -> list[Tensor]:
        keys = list(map(tensor_id, tensors))
        distinct, parts = dict(zip(keys, tensors, strict=True)), {}
        counts = collections.Counter(keys)
        for key, copy in zip(distinct, stock(list(distinct.values())), strict=True):
            is_shared = counts[key] == 1 or _is_in_save.get()
            copies = [copy] * counts[key]
            parts[key] = copies if is_shared else list(torch.stack(copies))
        pairs = zip(keys, tensors, strict=True)
        return [
            parts[key].pop(0).detach().requires_grad_(each.requires_grad) for key, each in pairs
        ]

    if not convert:
        return stock(data, convert)
    result = xm.ToXlaTensorArena(copies_of, _is_plain_on_xla).transform(data)
    # Stock makes it a plain dict, in which Accelerate would not look for ties.
    return collections.OrderedDict(result) if isinstance(data, collections.OrderedDict) else result
