"""XLA's profiler and torch's IR debugging are the process's, so replica threads share them."""

import contextlib
import threading
from collections.abc import Iterator

import torch_xla

from ... import _C
from ..._errors import StatusCode, python_error
from ..._errors.classifier import XLA_ERRORS
from ..._xla import xlac
from ..._xla.targets import FFI_DEVICE

_lock = threading.RLock()


def require_a_profiler() -> None:
    """OpenXLA's CPU plugin has none, and torch_xla would call it through a null pointer."""
    if torch_xla.runtime.device_type() == FFI_DEVICE:
        detail = "expected a device with a profiler, which that of ffi.use_cpu_plugin() lacks."
        raise python_error("profile", detail, StatusCode.FAILED_PRECONDITION)


class Session:
    """The first block to end stops it for all."""

    current: "Session | None" = None

    def __init__(self) -> None:
        require_a_profiler()  # The device may have been chosen inside the block.
        self._profiler, self._output = xlac.XLAC.profiler.TslProfilerSessionWrapper(), b""

    @classmethod
    def joined(cls) -> "Session":
        with _lock:
            cls.current = cls.current or cls()
            return cls.current

    @property
    def is_on(self) -> bool:
        return self is Session.current

    def output(self) -> bytes:
        with _lock:
            if self.is_on:
                profiler, self._profiler, Session.current = self._profiler, None, None
                try:
                    self._output = profiler.stop()
                except XLA_ERRORS as failure:
                    detail = "expected XLA's profiler to be free, but another trace is being taken."
                    raise python_error(
                        "profile", detail, StatusCode.FAILED_PRECONDITION
                    ) from failure
            return self._output


class _IrDebug:
    users = 0
    was_on = False


@contextlib.contextmanager
def keeping_scopes() -> Iterator[None]:
    """Turns IR debugging on, so that new nodes keep their scopes and a compile passes those on."""
    with _lock:
        if _IrDebug.users == 0:
            _IrDebug.was_on = xlac.XLAC._get_ir_debug()
            _C.skip_python_frames(not _IrDebug.was_on)
            xlac.XLAC._set_ir_debug(True)
        _IrDebug.users += 1
    try:
        yield
    finally:
        with _lock:
            _IrDebug.users -= 1
            if _IrDebug.users == 0:
                xlac.XLAC._set_ir_debug(_IrDebug.was_on)
                _C.skip_python_frames(False)
