"""Says when a graph may be cut. csrc/dispatch/cuts.cpp decides when it should be."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import torch_xla
from torch import Tensor

from .. import _C
from .._xla import runtime, xlac
from .._xla.patches import Function, always, patch
from .._xla.tensor_info import pending_among
from . import graphs

_SCAN, _BRIDGE = "torch_xla.experimental.scan", "torch_xla._dynamo."
_CAPTURES = (_BRIDGE, "torch_xla.experimental.fori_loop", _SCAN)


class _Session(threading.local):
    counts_graphs = False  # As `torch_xla.compile(max_different_graphs=...)` does.


_session = _Session()


@patch(xlac.XLAC, "_dynamic_shape_detector_start_session", when=always)
def start_counting(stock: Function, /, *args: Any) -> None:
    stock(*args)
    _session.counts_graphs = True


@patch(xlac.XLAC, "_dynamic_shape_detector_end_session", when=always)
def stop_counting(stock: Function, /, *args: Any) -> None:
    _session.counts_graphs = False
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


def _must_be_one_graph() -> bool:
    is_free = runtime.execution_is_allowed() and not (_C.current_export() or _session.counts_graphs)
    return not is_free or is_being_captured()


def may_cut(operands: Sequence[Tensor]) -> bool:
    """Ranks may decide otherwise, so a cut that would need the others is never made."""
    if _must_be_one_graph():
        return False
    if torch_xla.runtime.is_spmd():
        return torch_xla.runtime.process_count() == 1
    return not (runtime.rank_label() and graphs.communicates(operands))


def watch_pending(results: Sequence[Tensor]) -> _C.Pending | None:
    pending = pending_among(results)
    return graphs.watch(pending[0]) if pending and not _must_be_one_graph() else None
