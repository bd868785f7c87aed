"""What the C++ core calls in Python; csrc/dispatch/host.h is the other side."""

# ruff: noqa: F401
from .._debug.block import observe
from .._errors.classifier import describe_exception
from .._errors.status import calling_functional, error_from_status
from .._lowerings import build_lowering
from .._ops import find_correction
from .custom_call import build_custom_call
from .sync import read
from .targets import on_accelerator
from .xlac import try_compiling, user_computation, xla_shape
