"""What the C++ core calls in Python; csrc/tensor_methods/host.h is the other side."""

from ._custom_call import build_custom_call
from ._errors import calling_functional, error_from_status
from ._lowerings import build_lowering
from ._sync import read
from ._targets import on_accelerator
from ._xlac import user_computation, xla_shape

__all__ = [
    "build_custom_call",
    "build_lowering",
    "calling_functional",
    "error_from_status",
    "on_accelerator",
    "read",
    "user_computation",
    "xla_shape",
]
