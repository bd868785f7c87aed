"""Switches the extension on and off, for the whole process."""

import contextlib
import threading
from collections.abc import Iterator

from .. import _C, _recipes  # noqa: F401
from .._custom_calls import user_computation  # noqa: F401
from .._ops._core.records import RECORDS, skipped_ops
from .._xla import export, patches  # noqa: F401
from .._xla.patches import Need
from ..ffi import _plugin
from . import host

_SKIPPED = skipped_ops()
_enabled = False
_watchers = 0  # Blocks such as compare(), which go on recording ops while we are off.
_watchers_lock = threading.Lock()


def enable() -> None:
    """Switches the extension on, for the whole process. The import has done so already.

    Example:
        torch_xla_status.disable()
        torch_xla_status.enable()
    """
    global _enabled
    _C.interpose(host, _SKIPPED)
    patches.install()
    _enabled = True


def disable() -> None:
    """Switches the extension off, so that torch_xla behaves as it does without the import.

    No other thread may be running xla ops meanwhile.

    Example:
        torch_xla_status.disable()
        train()
    """
    global _enabled
    # The FFI plugin takes a kernel's error aside, and only our syncs and reads would raise it.
    needs = Need.KERNELS if _plugin.is_loaded() else Need.NOTHING
    if _watchers:
        needs |= Need.TOOLS
    reads = {op.name() for op, record in RECORDS.items() if record.reads and needs}
    _C.withdraw(reads, _watchers > 0)
    patches.restore(needs)
    _enabled = False


def reapply() -> None:
    (enable if _enabled else disable)()


_plugin.when_loaded.append(reapply)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Has every xla op shown to its thread's recorder, whether the extension is on or off."""

    def count(change: int) -> None:
        global _watchers
        with _watchers_lock:
            _watchers += change
            if not _enabled:
                disable()

    _C.watch_other_ops()
    count(1)
    try:
        yield
    finally:
        count(-1)


def is_enabled() -> bool:
    """Returns whether the extension is on.

    Example:
        with torch_xla_status.disabled():
            assert not torch_xla_status.is_enabled()
    """
    return _enabled


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Runs a block with the extension off, then restores the previous state.

    Example:
        with torch_xla_status.disabled():
            print(F.elu(x))  # As torch_xla computes it by itself.
    """
    restore = enable if _enabled else disable
    disable()
    try:
        yield
    finally:
        restore()
