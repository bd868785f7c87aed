"""Switches for eager mode, which is the process's, and functionalization, which is a thread's."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .. import _C
from .interrupts import uninterruptible
from .patches import Function, always, patch
from .xlac import XLAC, stock

# The eager flag is the whole process's. While one thread has it off, no other reads or sets it.
_eager_flag = threading.RLock()


# Each is called with the xla operands of every op, which C++ otherwise passes only in eager mode.
operand_hooks: list[Callable[[Sequence[torch.Tensor]], None]] = []


def is_eager() -> bool:
    with _eager_flag:
        return stock["_get_use_eager_mode"]()


@patch(XLAC, "_get_use_eager_mode", when=always)
def get_eager(binding: Function, /, *args: Any) -> Any:
    with _eager_flag:
        return binding(*args)


@patch(XLAC, "_set_use_eager_mode", when=always)
def set_eager(binding: Function, /, *args: Any) -> None:
    with _eager_flag:
        binding(*args)
        _C.set_eager(is_eager() or bool(operand_hooks))


def lazy_mode() -> contextlib.AbstractContextManager[None]:
    """Switches eager mode off for a block, which must not wait for a device: it holds a lock."""
    return _suspending_eager_mode() if is_eager() else contextlib.nullcontext()


@uninterruptible
def _suspending_eager_mode() -> Iterator[None]:
    with _eager_flag:
        was_eager = is_eager()
        try:
            stock["_set_use_eager_mode"](False)
            yield
        finally:
            stock["_set_use_eager_mode"](was_eager)


@contextlib.contextmanager
def above_functionalization() -> Iterator[None]:
    """Lets code that runs inside a kernel use views and in-place ops, without autocast."""
    functionalize = torch._C.DispatchKey.Functionalize
    with torch._C._SetExcludeDispatchKeyGuard(functionalize, False), torch._C._DisableAutocast():
        yield
