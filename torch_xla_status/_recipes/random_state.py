"""Lets torch save and restore the device's random state.

A `torch.xla` module would do that too, but other code changes its ways when it finds one, and
programs that register their own would fail.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm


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
        return xm.get_rng_state(f"xla:{self._index.get()}")

    def set_rng_state(self, state: int) -> None:
        xm.set_rng_state(state, f"xla:{self._index.get()}")


def device_module(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def _get_device_module(device: str = "cuda") -> Any:
        return _DeviceModule() if device == "xla" else stock(device)

    return _get_device_module


def forking(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    @contextlib.contextmanager
    def fork_rng(
        devices: Iterable[Any] | None = None,
        enabled: bool = True,
        _caller: str = "fork_rng",
        _devices_kw: str = "devices",
        device_type: str = "cuda",
    ) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if str(device_type).partition(":")[0] == "xla":
                for device in (_every_device() if devices is None else devices) if enabled else ():
                    name = f"xla:{device}" if isinstance(device, int) else str(device)
                    stack.callback(xm.set_rng_state, xm.get_rng_state(name), name)
                devices, device_type = [], "cpu"
            stack.enter_context(stock(devices, enabled, _caller, _devices_kw, device_type))
            yield

    return fork_rng


def _every_device() -> list[torch.device]:
    return [torch_xla.device()] if torch_xla.runtime.is_spmd() else torch_xla.devices()
