"""Who will compile the graph, for corrections that only some compilers need."""

import torch_xla

from .. import _C

FFI_DEVICE = "FFICPU"


def on_accelerator() -> bool:
    return torch_xla.runtime.device_type() not in ("CPU", FFI_DEVICE)


def is_exporting() -> bool:
    """An export keeps stock's form wherever that is right apart from NaN."""
    return _C.current_export() != _C.Exporting.NO


def is_for_the_cpu_device() -> bool:
    return not (is_exporting() or on_accelerator())


def is_for_one_cpu_device() -> bool:
    """SPMD would answer a flat index, or a look at one element, with a collective."""
    return is_for_the_cpu_device() and not torch_xla.runtime.is_spmd()
