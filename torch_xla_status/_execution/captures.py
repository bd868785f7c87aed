"""Whether the running code is being traced for a function that is compiled, looped or exported."""

import sys
import threading
from typing import Any

import torch

from .. import _C
from .._xla import runtime, xlac
from .._xla.patches import Function, always, patch

_SCAN, _BRIDGE = "torch_xla.experimental.scan", "torch_xla._dynamo."
_CAPTURES = (
    _BRIDGE,
    "torch_xla.experimental.fori_loop",
    "torch_xla.experimental.assume_pure",
    _SCAN,
)


class _Session(threading.local):
    counts_graphs = False  # As `torch_xla.compile(max_different_graphs=...)` does.
    settings_to_come = 0


_session = _Session()


@patch(xlac.XLAC, "_dynamic_shape_detector_start_session", when=always)
def start_counting(stock: Function, /, *args: Any) -> None:
    stock(*args)
    _session.counts_graphs = True


@patch(xlac.XLAC, "_dynamic_shape_detector_end_session", when=always)
def stop_counting(stock: Function, /, *args: Any) -> None:
    _session.counts_graphs = False
    stock(*args)


@patch(xlac.XLAC, "_get_allow_execution", when=always)
def save_setting(stock: Function, /) -> bool:
    """`torch_xla.compile` leaves no other sign: it saves this setting, sets it, and puts it back.

    https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/torch_xla.py#L186
    """
    _session.settings_to_come += 2
    return stock()


@patch(xlac.XLAC, "_set_allow_execution", when=always)
def change_setting(stock: Function, /, *args: Any) -> None:
    _session.settings_to_come = max(_session.settings_to_come - 1, 0)
    stock(*args)


def is_counting_graphs() -> bool:
    return _session.counts_graphs


def _is_called_from(*modules: str) -> bool:
    frame: Any = sys._getframe(1)
    while frame and not frame.f_globals.get("__name__", "").startswith(modules):
        frame = frame.f_back
    return frame is not None


def is_being_captured() -> bool:
    """Whether torch_xla is tracing the running code for a graph that it will run otherwise."""
    return _is_called_from(*_CAPTURES)


def is_in_scan() -> bool:
    return _is_called_from(_SCAN)


def is_compiling() -> bool:
    return _is_called_from(_BRIDGE)


def must_be_one_graph() -> bool:
    is_free = runtime.execution_is_allowed() and not (_C.current_export() or _session.counts_graphs)
    return not is_free or is_being_captured()


def is_in_a_compiled_function() -> bool:
    """Unlike the others, a function under `torch_xla.compile` may read, and so run graphs."""
    return _session.settings_to_come > 0 or torch._C._is_tracing() or must_be_one_graph()
