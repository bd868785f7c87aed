"""StatusError, and how a status from C++ becomes one."""

import enum
import functools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

_INSTALL_ROOT = str(Path(__file__).parents[2]) + os.sep


class StatusCode(enum.IntEnum):
    """Why a call failed. The names and numbers are those of Abseil and XLA."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Frame(NamedTuple):
    """One function that an error passed through."""

    function: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.function} at {self.file}:{self.line}"


class StatusError(RuntimeError):
    """An op on the xla device failed.

    Where CPU PyTorch raises IndexError, ValueError, TypeError or NotImplementedError, the error
    is an instance of that class too.

    Attributes:
        code: The kind of failure.
        op: The op's name as the message has it, such as "avg_pool3d".
        message: The whole message.
        trace: The functions that the error passed through, its origin first.
    """

    __module__ = "torch_xla_status"
    _builtin: type[Exception] = RuntimeError

    def __init__(
        self,
        message: str,
        *,
        code: StatusCode = StatusCode.UNKNOWN,
        op: str = "",
        trace: Iterable[Frame] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.op = op
        self.trace = tuple(trace)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._builtin, self.args), self.__dict__


def _make_error_class(builtin: type) -> type[StatusError]:
    if builtin is RuntimeError:
        return StatusError
    members = {"_builtin": builtin, "__module__": StatusError.__module__}
    return type("StatusError", (StatusError, builtin), members)


_error_class: Callable[[type], type[StatusError]] = functools.cache(_make_error_class)


def _unpickle(builtin: type[Exception], args: tuple[str]) -> StatusError:
    return _error_class(builtin)(*args)


def make_error(
    op: str,
    detail: str,
    code: StatusCode = StatusCode.INVALID_ARGUMENT,
    builtin: type[Exception] = RuntimeError,
    trace: Iterable[Frame] = (),
    cpp_stack: str = "",
    verbatim: bool = False,
) -> StatusError:
    """Builds the error `op(): detail`. An op such as "custom_call(TopK)" has its own brackets."""
    name, bracket, _ = op.partition("(")
    message = detail if verbatim else f"{op}: {detail}" if bracket else f"{op}(): {detail}"
    error = _error_class(builtin)(message, code=code, op=name, trace=trace)
    if not error.trace:
        return error
    origin, *callers = error.trace
    lines = [f"{origin} (error: {message})", *callers]
    text = "Status Propagation Trace:" + "".join(f"\n    From: {line}" for line in lines)
    if cpp_stack:
        raised = f"Exception raised from {origin} (most recent call first):\n{cpp_stack}"
        error.args = (f"{message}\n\n{text}\n\n{raised}",)
    else:
        error.__notes__ = [text]  # What add_note() does, which Python 3.10 lacks.
    return error


def python_error(
    op: str,
    detail: str,
    code: StatusCode = StatusCode.INVALID_ARGUMENT,
    builtin: type[Exception] = RuntimeError,
) -> StatusError:
    """Builds an error whose trace is the function of ours that asks for it."""
    caller = sys._getframe(1)
    file = caller.f_code.co_filename.removeprefix(_INSTALL_ROOT)
    return make_error(
        op, detail, code, builtin, [Frame(caller.f_code.co_name, file, caller.f_lineno)]
    )


def error_from_status(
    builtin: type[Exception],
    code: int,
    op: str,
    detail: str,
    trace: list[tuple[str, str, int]],
    cpp_stack: str,
    verbatim: bool,
) -> StatusError:
    name = caller if (caller := calling_functional()) in _WRAPPERS else as_typed(op)
    frames = [Frame(*frame) for frame in trace]
    return make_error(name, detail, StatusCode(code), builtin, frames, cpp_stack, verbatim)


def calling_functional() -> str:
    """Returns the name of the torch.nn.functional function that made the call in progress."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("torch_xla_status."):
        frame = frame.f_back
    is_functional = frame and frame.f_globals.get("__name__") == "torch.nn.functional"
    return frame.f_code.co_name if is_functional else ""


# Functions written in Python over an op of another name, whose arguments they pass on.
_WRAPPERS = {"lp_pool1d", "lp_pool2d", "lp_pool3d", "max_unpool1d", "cross_entropy", "interpolate"}
_RENAMED = {"linalg_inv_ex": "linalg.inv", "index_put_impl_": "index_put_"}
# The ops whose names really end in _copy; the others are functionalization's forms of views.
_COPIES = {"index_copy", "narrow_copy"}


def as_typed(op: str) -> str:
    """Returns the name under which users call the dispatcher's `op`."""
    name = op if op.endswith("__") or "(" in op else op.lstrip("_")
    for suffix in (
        "_with_indices",
        "_forward",
        "_forward_only",
        "" if name in _COPIES else "_copy",
    ):
        name = name.removesuffix(suffix)
    return _RENAMED.get(name, name).replace("linalg_", "linalg.")
