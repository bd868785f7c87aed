"""Convolution."""

from ._core import CPUS, Guard, Layer, aten, checks, on, record
from ._core.precision import in_f32
from ._core.specified import wanted_gradients

# Convolution has no meta kernel under these names.
record(
    aten._convolution.default,
    checks=[checks.convolution],
    guard=Guard.OFF,
    corrections=[on(CPUS, in_f32)],
)
record(
    aten.convolution_backward.default, corrections=[on(CPUS, in_f32)], specified=wanted_gradients
)
record(
    aten.convolution_overrideable.default,
    aten.convolution_backward_overrideable.default,
    layer=Layer.NONE,
)
