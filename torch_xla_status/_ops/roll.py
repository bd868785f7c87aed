"""torch.roll. csrc/tensor_methods/roll.cpp validates a call, and stock builds its graph."""

from ._core import Layer, aten, methods, record

record(aten.roll.default, method=methods.roll)
record(aten.roll.out, layer=Layer.FUNCTIONAL, method=methods.out_overload)
