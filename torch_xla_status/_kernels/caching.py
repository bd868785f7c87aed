"""Remembers what was traced, by all that a trace can depend on."""

import collections
import numbers
import threading
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .._xla.emit import xla_type
from .._xla.tensor_info import is_xla_tensor, xla_shape

Value = TypeVar("Value")
_PLAIN = numbers.Number | str | None


class LruCache(Generic[Value]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: collections.OrderedDict[Hashable, Value] = collections.OrderedDict()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if (value := self._values.get(key)) is not None:
                self._values.move_to_end(key)
            return value

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._capacity:
                self._values.popitem(last=False)


def held_type(tensor: Tensor) -> str:
    """Returns its type on the device. Stock calls an unsigned result of JAX's signed."""
    may_be_unsigned = tensor.dtype in (torch.int16, torch.int32, torch.int64)
    if may_be_unsigned and is_xla_tensor(tensor):
        return xla_shape(tensor, "")["type"]
    return xla_type(tensor.dtype)


def key_of(argument: Any) -> Hashable:
    """Tells apart what `==` does not: 1, 1.0 and True, or an object before and after a change."""
    if isinstance(argument, Tensor):
        return argument.shape, argument.dtype, held_type(argument)
    if isinstance(argument, _PLAIN):
        return repr([type(argument), argument])
    if isinstance(argument, np.ndarray):
        return argument.shape, argument.dtype, argument.tobytes()
    fields = pytree.tree_leaves([*getattr(argument, "__dict__", {}).values()])
    return argument, repr([type(argument), *(each for each in fields if isinstance(each, _PLAIN))])
