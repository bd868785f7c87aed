"""Runs your own C++ kernels, written against XLA's FFI, inside the XLA graph."""

from ._call import Output, call
from ._handlers import register
from ._plugin import include_dir, use_cpu_plugin

__all__ = ["Output", "call", "include_dir", "register", "use_cpu_plugin"]
