"""Convolution."""

from ._core import CPUS, Guard, Layer, aten, checks, on, overloads, record
from ._core.precision import in_f32
from ._core.specified import wanted_gradients

WIDE = [on(CPUS, in_f32)]
# Convolution has no meta kernel under these names.
record(aten._convolution.default, checks=[checks.convolution], guard=Guard.OFF, corrections=WIDE)
record(aten.convolution_backward.default, corrections=WIDE, specified=wanted_gradients)
record(*overloads("convolution_overrideable convolution_backward_overrideable"), layer=Layer.NONE)
