"""Calls that name a device: questions about one, `torch_xla.amp.autocast`, and replication."""

import re
from typing import Any

import torch
import torch_xla.core.xla_model as xm

from .. import _C
from .._errors import StatusCode, classifier, python_error
from .._xla import runtime
from .._xla.patches import Function, always, patch
from .._xla.targets import NEURON, TPU, hardware


def _existing(op: str, device: Any) -> Any:
    """Stock also takes a device's real name, such as "TPU:0"."""
    if re.fullmatch(r"xla:\d+", name := str(device)):
        _C.check_device(op, torch.device(name))
    elif name == "cpu":
        raise python_error(op, "expected an xla device, got cpu.")
    return runtime.default_device() if name == "xla" else device


def _refuse_the_virtual_device(op: str) -> None:
    if runtime.is_spmd():
        detail = "expected a real device, which torch_xla cannot name under SPMD."
        raise python_error(op, detail, StatusCode.UNIMPLEMENTED)


@patch(xm, "xla_device_kind", when=always)
def xla_device_kind(stock: Function, device: Any = None) -> str:
    device = _existing("xla_device_kind", device)
    if _C.current_target() == _C.Target.SPMD_CPUS:
        return "cpu"  # As without SPMD.
    _refuse_the_virtual_device("xla_device_kind")
    return stock(device)


@patch(xm, "xla_device_hw", when=always)
def xla_device_hw(stock: Function, device: Any) -> str:
    return stock(_existing("xla_device_hw", device))


@patch(xm, "get_memory_info", when=always)
def get_memory_info(stock: Function, device: Any = None) -> Any:
    device = _existing("get_memory_info", device)
    _refuse_the_virtual_device("get_memory_info")
    try:
        return stock(device)
    except RuntimeError as error:
        if not classifier.has_no_memory_statistics(error):
            raise
        detail = f"expected a device that reports its memory, got platform {runtime.platform()}."
        raise python_error("get_memory_info", detail, StatusCode.UNIMPLEMENTED) from error


_kept_alive: dict[str, torch.Tensor] = {}


def _has_threads(device: Any = None, devices: Any = None) -> bool:
    return len(devices or ()) > 1


@patch(xm, "set_replication", when=_has_threads)
def set_replication(stock: Function, device: Any, devices: Any) -> None:
    """A sync that finds no tensor waits for device 0, which may be waiting for that replica."""
    stock(device, devices)
    for each in {*map(str, devices)} - _kept_alive.keys():
        _kept_alive[each] = torch.zeros((), device="cpu").to(each)


def _is_left_unset(*args: Any, **kwargs: Any) -> bool:
    return hardware() not in TPU | NEURON or runtime.is_spmd()


@patch("torch_xla.amp.autocast_mode:autocast", "__init__", when=_is_left_unset)
def autocast(
    stock: Function,
    self: Any,
    device: Any,
    enabled: bool = True,
    dtype: torch.dtype | None = None,
    cache_enabled: bool = True,
) -> None:
    """Stock says that it ignores this device, and makes an object that cannot be entered."""
    if "xla" not in str(device):
        raise python_error(
            "autocast", f"expected an xla device, got {device}.", builtin=AssertionError
        )
    torch.autocast.__init__(self, "xla", dtype or torch.bfloat16, enabled, cache_enabled)
