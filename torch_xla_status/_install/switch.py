"""Switches the extension on and off, for the whole process."""

import contextlib
import importlib
import pkgutil
from collections.abc import Iterator

from .. import _C, _custom_calls, _ops, _recipes, _xla
from .._debug import record
from .._ops._core.records import RECORDS, skipped_ops
from .._xla import needs, patches, xlac
from . import host

# A module declares its records, patches and listeners as it is imported.
for package in (_xla, _ops, record, _custom_calls, _recipes):
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")

_SKIPPED = skipped_ops()
_enabled = False


def enable() -> None:
    """Switches the extension on, for the whole process. The import has done so already.

    Example:
        torch_xla_status.disable()
        torch_xla_status.enable()
    """
    global _enabled
    _C.interpose(host, _SKIPPED)
    patches.install()
    _C.set_eager(xlac.is_eager())
    _enabled = True


def disable() -> None:
    """Switches the extension off, so that torch_xla behaves as it does without the import.

    No other thread may be running xla ops meanwhile.

    Example:
        torch_xla_status.disable()
        train()
    """
    global _enabled
    held = needs.held()
    reads = {op.name() for op, record in RECORDS.items() if record.reads and held}
    _C.withdraw(reads, needs.Need.TOOLS in held)
    patches.restore(held)
    _C.set_eager(False)
    _enabled = False


def _suit_the_needs() -> None:
    if not _enabled:
        disable()


needs.on_change.append(_suit_the_needs)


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
