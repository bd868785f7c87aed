"""Registration of FFI handlers."""

import ctypes
import os
from typing import Any

from .._errors import StatusCode, python_error
from .._xla import targets, xlac
from .._xla.patches import Function, patch
from . import _plugin

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def register(target: str, handler: Any, symbol: str | None = None) -> None:
    """Registers a typed XLA FFI handler under `target`, for the life of the process.

    Args:
        target: The name that `call` uses.
        handler: The path of a shared library, a ctypes function from one, or a capsule.
        symbol: The handler's name in the library, if `handler` is a path. Defaults to `target`.

    Example:
        ffi.use_cpu_plugin()
        ffi.register("rms_norm", "rms_norm.so")
    """
    _register("ffi.register", target, handler, symbol)


def _is_for_cpu(*args: Any, **kwargs: Any) -> bool:
    return targets.hardware() in targets.CPUS


@patch(xlac.XLAC, "_xla_register_custom_call_target", when=_is_for_cpu)
def register_custom_call_target(stock: Function, name: str, capsule: Any, platform: str) -> None:
    """Stock's binding is a stub on CPU."""
    _register("register_custom_call_target", name, capsule, None)


def _register(op: str, target: str, handler: Any, symbol: str | None) -> None:
    if not isinstance(target, str) or not target or "\0" in target:
        detail = f"expected `target` to be a non-empty string without NUL, got {target!r}."
        raise python_error(op, detail)
    _plugin.add_handler(op, target, _address(op, handler, symbol or target))


def _address(op: str, handler: Any, symbol: str) -> int:
    if isinstance(handler, str | os.PathLike):
        try:
            handler = ctypes.CDLL(os.path.abspath(handler))[symbol]
        except (OSError, AttributeError) as failure:
            detail = f"could not load `{symbol}`: {failure}."
            raise python_error(op, detail, StatusCode.NOT_FOUND) from None
    if isinstance(handler, ctypes._CFuncPtr) and (  # type: ignore[attr-defined]
        address := ctypes.cast(handler, ctypes.c_void_p).value
    ):
        return address
    if type(handler).__name__ != "PyCapsule":
        detail = (
            "expected `handler` to be a library's path, a ctypes function or a capsule, "
            f"got {type(handler).__name__}."
        )
        raise python_error(op, detail, builtin=TypeError)
    name = _capsule_name(handler)
    if name == b"xla._CUSTOM_CALL_TARGET":
        detail = (
            "expected a typed FFI handler, got the capsule of an untyped custom call. "
            "Define it with XLA_FFI_DEFINE_HANDLER_SYMBOL."
        )
        raise python_error(op, detail, StatusCode.UNIMPLEMENTED)
    return _capsule_pointer(handler, name)
