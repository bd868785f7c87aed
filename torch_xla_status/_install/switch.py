"""Switches the extension on and off, for the whole process."""

import importlib
import pkgutil
from collections.abc import Iterator

from .. import _C, _custom_calls, _execution, _ops, _recipes, _xla
from .._debug import observing
from .._execution import recovery, steps
from .._ops._core.records import RECORDS, skipped_ops
from .._xla import features, modes, patches
from .._xla.interrupts import uninterruptible
from . import callbacks

# A module declares its records, patches and listeners as it is imported.
for package in (_xla, _execution, _ops, observing, _custom_calls, _recipes):
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")

_SKIPPED = skipped_ops()
_enabled = False
_outer_states: list[bool] = []  # Threads may leave their blocks in any order.


@_C.uninterruptible
def _switch(is_on: bool) -> None:
    global _enabled
    with features.lock:
        if is_on:
            _C.install_kernels(callbacks, _SKIPPED)
            patches.install()
        else:
            for device in list(steps.in_progress):
                steps.end_step(device)
            # Stock's read of a deferred tensor would end the process.
            held = features.held() | (
                {features.Feature.KERNELS} if recovery.has_deferred_tensors() else set()
            )
            reads = {op.name() for op, record in RECORDS.items() if record.reads and held}
            _C.uninstall_kernels(reads, features.Feature.TOOLS in held)
            patches.restore(held)
        _C.set_eager(is_on and modes.is_eager())
        _enabled = is_on


def enable() -> None:
    """Switches the extension on, for the whole process. The import has done so already.

    Example:
        torch_xla_status.disable()
        torch_xla_status.enable()
    """
    _switch(True)


def disable() -> None:
    """Switches the extension off, so that torch_xla behaves as it does without the import.

    No other thread may be running xla ops meanwhile.

    Example:
        torch_xla_status.disable()
        train()
    """
    _switch(False)


def _suit_the_needs() -> None:
    if not _enabled:
        disable()


features.on_change.append(_suit_the_needs)


def is_enabled() -> bool:
    """Returns whether the extension is on.

    Example:
        with torch_xla_status.disabled():
            assert not torch_xla_status.is_enabled()
    """
    return _enabled


@uninterruptible
def disabled() -> Iterator[None]:
    """Runs a block with the extension off, then restores the previous state.

    Example:
        with torch_xla_status.disabled():
            print(F.elu(x))  # As torch_xla computes it by itself.
    """
    with features.lock:
        _outer_states.append(_enabled)
        disable()
    try:
        yield
    finally:
        with features.lock:
            _switch(_outer_states.pop())
