"""Convolution."""

from typing import Any

from .._C import Guard, Layer, checks
from .._xla.targets import is_for_the_cpu_device
from ._core.precision import in_f32
from ._core.records import Op, aten, record
from ._core.specified import wanted_gradients


def accumulating_in_f32(op: Op, *args: Any) -> Any:
    """Adds up bf16 and f16 in f32 on the CPU device."""
    return in_f32(op, *args) if is_for_the_cpu_device() else None


# Convolution has no meta kernel under these names.
record(
    aten._convolution.default,
    checks=[checks.convolution],
    guard=Guard.OFF,
    corrections=[accumulating_in_f32],
)
record(
    aten.convolution_backward.default, corrections=[accumulating_in_f32], specified=wanted_gradients
)
record(
    aten.convolution_overrideable.default,
    aten.convolution_backward_overrideable.default,
    layer=Layer.NONE,
)
