"""Lets torch save and restore the device's random state.

A `torch.xla` module would do that too, but other code changes its ways when it finds one, and
programs that register their own would fail.
"""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import checkpoint

from .._xla import runtime
from .._xla.patches import Function, patch
from . import seeds


class _DeviceModule:
    """The part of `torch.cuda` that torch.utils.checkpoint uses."""

    _initialized = True
    _index = contextvars.ContextVar[int]("index")

    @contextlib.contextmanager
    def device(self, index: int) -> Iterator[None]:
        token = self._index.set(index)
        try:
            yield
        finally:
            self._index.reset(token)

    def get_rng_state(self) -> int:
        return runtime.random_state(f"xla:{self._index.get()}")

    def set_rng_state(self, state: int) -> None:
        runtime.set_random_state(state, f"xla:{self._index.get()}")


def _is_xla(device: object = None, *rest: Any, **options: Any) -> bool:
    return str(device).partition(":")[0] == "xla"


@patch(checkpoint, "_get_device_module", when=_is_xla)
def device_module(stock: Function, device: str) -> Any:
    return _DeviceModule()


def _forks_xla(*args: Any, **options: Any) -> bool:
    return _is_xla(args[4] if len(args) > 4 else options.get("device_type"))


@patch(torch.random, "fork_rng", when=_forks_xla)
@contextlib.contextmanager
def fork_rng(
    stock: Function,
    devices: Iterable[Any] | None = None,
    enabled: bool = True,
    *rest: Any,
    **options: Any,
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if enabled:
            seeds.note_use_of_device()
            for device in seeds.every_device() if devices is None else devices:
                name = f"xla:{device}" if isinstance(device, int) else str(device)
                stack.callback(runtime.set_random_state, runtime.random_state(name), name)
            stack.enter_context(stock([], device_type="cpu"))
        yield
