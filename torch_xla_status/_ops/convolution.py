"""Convolution."""

from .._C import Guard, Layer, checks
from .records import aten, record

# Convolution has no meta kernel under these names.
record(aten._convolution.default, checks=[checks.convolution], guard=Guard.OFF)
record(
    aten.convolution_overrideable.default,
    aten.convolution_backward_overrideable.default,
    layer=Layer.NONE,
)
