"""Switches the extension on and off, for the whole process."""

import contextlib
from collections.abc import Iterator

from .. import _C
from .._ops.records import RECORDS
from ..ffi import _plugin
from . import bindings, host

_enabled = False


def enable() -> None:
    """Puts the extension's kernels in front of stock's. The import has done so already."""
    global _enabled
    _C.interpose(host)
    bindings.install()
    _enabled = True


def disable() -> None:
    """Restores stock torch_xla. No other thread may be running xla ops meanwhile."""
    global _enabled
    # The FFI plugin takes a kernel's error aside, and only our syncs and reads would raise it.
    reports = _plugin.is_loaded()
    _C.withdraw({op.name() for op, record in RECORDS.items() if record.reads and reports})
    bindings.restore(keep_graph_runs=reports)
    _enabled = False


def _reapply() -> None:
    (enable if _enabled else disable)()


_plugin.when_loaded.append(_reapply)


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
