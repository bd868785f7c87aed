"""Who will compile the graph, for corrections that only some compilers need."""

from .. import _C
from .targets import on_accelerator


def is_exporting() -> bool:
    """An export keeps stock's form wherever that is right apart from NaN."""
    return _C.current_export() != _C.Exporting.NO


def is_for_the_cpu_device() -> bool:
    return not (is_exporting() or on_accelerator())
