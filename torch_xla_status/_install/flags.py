"""The settings of others that we change: one flag of XLA's, and one of transformers'."""

import os
from typing import Any

from .._xla import runtime
from .._xla.patches import Function, patch
from .._xla.targets import FFI_DEVICE

# XNNPACK keeps its copy of a matmul's right operand for as long as the address stays the same, so
# it goes on multiplying by weights that have been updated in place.
_STALE_WEIGHTS = "--xla_cpu_use_xnnpack"
_OURS = f"{_STALE_WEIGHTS}=false"

_set_variable = os._Environ.__setitem__


def avoid_hub_kernels() -> None:
    """transformers would hand each pretrained model to `kernels`, which refuses the xla device."""
    os.environ.setdefault("USE_HUB_KERNELS", "0")


class _Choice:
    has_added_the_flag = False
    has_chosen_our_plugin = False  # That cannot be undone.


def avoid_stale_weights() -> None:
    """Suits the flags to the device that is chosen now. Another's library is not shown ours."""
    device, flags = os.environ.get("PJRT_DEVICE"), os.environ.get("XLA_FLAGS", "")
    _Choice.has_chosen_our_plugin |= device == FFI_DEVICE
    if device == "CPU" or _Choice.has_chosen_our_plugin:
        if _STALE_WEIGHTS not in flags:
            _set_variable(os.environ, "XLA_FLAGS", f"{flags} {_OURS}".strip())
            _Choice.has_added_the_flag = True
    elif _Choice.has_added_the_flag:
        _set_variable(os.environ, "XLA_FLAGS", flags.replace(_OURS, "").strip())
        _Choice.has_added_the_flag = False


def _changes_the_choice(environment: Any, key: Any = None, *rest: Any, **options: Any) -> bool:
    is_ours = environment is os.environ and key in ("PJRT_DEVICE", "XLA_FLAGS")
    return is_ours and not runtime.runtime_started()


@patch(os._Environ, "__setitem__", when=_changes_the_choice)
def set_variable(stock: Function, environment: Any, key: str, value: str) -> None:
    """The runtime reads both variables as it starts, in C++ that tells no one."""
    stock(environment, key, value)
    avoid_stale_weights()
