"""Switches the extension on and off, for the whole process."""

import importlib
import pkgutil
from collections.abc import Iterator

from .. import _C, _custom_calls, _distributed, _execution, _kernels, _ops, _recipes, _xla
from .._execution import recovery, steps
from .._ops._core.records import RECORDS, skipped_ops
from .._xla import features, modes, patches, runtime
from .._xla.features import Feature
from .._xla.interrupts import uninterruptible
from . import callbacks

# A module declares its records, patches and hooks as it is imported.
for package in (_xla, _execution, _ops, _kernels, _custom_calls, _recipes, _distributed):
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")

_SKIPPED = skipped_ops()
_outer_states: list[bool] = []  # Threads may leave their blocks in any order.


def _apply_features() -> None:
    """Installs the kernels and patches of the features that are in use, and no others."""
    in_use = set(+features.users)
    if is_enabled():
        _C.install_kernels(callbacks, _SKIPPED)
    else:
        _C.forget_exact_values()  # We will not see what is written or seeded from here on.
        runtime.forget_base_seed()
        for device in list(steps.in_progress):
            steps.drop_snapshots(device)
        if recovery.has_deferred_tensors():  # Stock's read of one would end the process.
            in_use.add(Feature.EXECUTION)
        reads = {op.name() for op, record in RECORDS.items() if record.reads and in_use}
        _C.uninstall_kernels(reads, Feature.TOOLS in in_use)
    patches.update(in_use)


features.on_change.append(_apply_features)


@_C.uninterruptible
def _switch(is_on: bool) -> None:
    with features.lock:
        features.add_users(Feature.EXTENSION, is_on - is_enabled())
        _C.set_eager(is_on and (modes.is_eager() or bool(modes.operand_hooks)))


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


def is_enabled() -> bool:
    """Returns whether the extension is on.

    Example:
        with torch_xla_status.disabled():
            assert not torch_xla_status.is_enabled()
    """
    return features.users[Feature.EXTENSION] > 0


@uninterruptible
def disabled() -> Iterator[None]:
    """Runs a block with the extension off, then restores the previous state.

    Example:
        with torch_xla_status.disabled():
            print(F.elu(x))  # As torch_xla computes it by itself.
    """
    with features.lock:
        _outer_states.append(is_enabled())
        disable()
    try:
        yield
    finally:
        with features.lock:
            _switch(_outer_states.pop())
