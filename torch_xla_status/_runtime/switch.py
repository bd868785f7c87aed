"""Switches the extension on and off, for the whole process."""

import contextlib
from collections.abc import Iterator
from typing import Any

from .. import _C
from ..ffi._handlers import register_custom_call_target
from . import (
    host,  # noqa: F401  (C++ looks it up by name.)
    sync,
    xlac,
)
from .user_computation import user_computation

_BINDINGS: dict[str, Any] = {
    "_xla_custom_call": _C.custom_call,
    "_xla_tpu_custom_call": _C.tpu_custom_call,
    "_xla_register_custom_call_target": register_custom_call_target,
    "_xla_user_computation": user_computation,
    **sync.BINDINGS,
}

_enabled = False


def enable() -> None:
    """Puts the extension's kernels in front of stock's. The import has done so already."""
    global _enabled
    _C.interpose()
    xlac.set_bindings(_BINDINGS)
    _enabled = True


def disable() -> None:
    """Restores stock torch_xla. No other thread may be running xla ops meanwhile."""
    global _enabled
    _C.withdraw()
    xlac.set_bindings({name: xlac.stock[name] for name in _BINDINGS})
    _enabled = False


def is_enabled() -> bool:
    return _enabled


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Runs a block on stock torch_xla, then restores the previous state."""
    restore = enable if _enabled else disable
    disable()
    try:
        yield
    finally:
        restore()
