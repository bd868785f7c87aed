"""contiguous() copies a strided view on CPU. On xla it returns the view, and calls no op.

So only a stand-in for the method can see it, and that is there only while a checked() block is.
"""

import contextlib
import dataclasses
import functools
import threading
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ... import _C
from ..._errors.user_lines import Line, user_line
from ..._ops._core.values import are_checked
from ..._xla.xlac import is_xla_tensor

_MOST_WATCHED = 256


@dataclasses.dataclass
class _Side:
    tensor: weakref.ref[Tensor]
    writes: _C.Writes

    @classmethod
    def of(cls, tensor: Tensor) -> "_Side":
        return cls(weakref.ref(tensor if tensor._base is None else tensor._base), _C.Writes(tensor))


class _Watched(threading.local):
    def __init__(self) -> None:
        self.copies: list[tuple[Line | None, _Side, _Side]] = []


_watched = _Watched()


def warn_of_writes() -> None:
    """Warns where a write to the view or its copy would, on stock, change the other one."""
    copies, _watched.copies = _watched.copies, []
    for line, source, copy in copies:
        pairs = (source, copy), (copy, source)
        if not any(one.writes and other.tensor() is not None for one, other in pairs):
            if copy.tensor() is not None and source.tensor() is not None:
                _watched.copies.append((line, source, copy))
            continue
        message = (
            "contiguous() copies here on CPU and under checked(), and one of the two tensors has "
            "been written to since. Without checked(), that write changes both: use clone()."
        )
        warnings.warn_explicit(message, UserWarning, *(line or Line(__file__, 0)))
    del _watched.copies[:-_MOST_WATCHED]


@functools.wraps(torch._C.TensorBase.contiguous)
def _contiguous(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    result = torch._C.TensorBase.contiguous(tensor, *args, **kwargs)
    if torch.compiler.is_compiling() or result is not tensor or not is_xla_tensor(tensor):
        return result
    is_plain = kwargs.get("memory_format", torch.contiguous_format) == torch.contiguous_format
    if not is_plain or _C.is_contiguous_on_cpu(tensor) or not are_checked():
        return result
    copy = tensor.clone()
    _watched.copies.append((user_line(), _Side.of(tensor), _Side.of(copy)))
    if len(_watched.copies) > 2 * _MOST_WATCHED:
        warn_of_writes()
    return copy


_blocks = 0
_lock = threading.Lock()


@contextlib.contextmanager
def copying_as_on_cpu() -> Iterator[None]:
    global _blocks
    with _lock:
        _blocks += 1
        if "contiguous" not in vars(Tensor):
            Tensor.contiguous = _contiguous  # type: ignore[method-assign, assignment]
    try:
        yield
        warn_of_writes()
    finally:
        with _lock:
            _blocks -= 1
            if _blocks == 0 and vars(Tensor).get("contiguous") is _contiguous:
                del Tensor.contiguous
