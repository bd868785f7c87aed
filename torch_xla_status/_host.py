"""What the C++ core calls in Python; csrc/tensor_methods/host.h is the other side."""

# ruff: noqa: F401
from ._checked.block import observe
from ._corrections import find_correction
from ._custom_call import build_custom_call
from ._errors import calling_functional, error_from_status
from ._failures import describe_exception
from ._lowerings import build_lowering
from ._sync import read
from ._targets import on_accelerator
from ._xlac import try_compiling, user_computation, xla_shape
