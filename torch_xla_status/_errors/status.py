"""StatusError, and how a status from C++ becomes one."""

import copyreg
import enum
import functools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, cast

_INSTALL_ROOT = str(Path(__file__).parents[2]) + os.sep


class StatusCode(enum.IntEnum):
    """Why a call failed. The names and numbers are those of Abseil and XLA.

    Example:
        try:
            torch_xla.sync()
        except StatusError as error:
            if error.code != StatusCode.RESOURCE_EXHAUSTED:
                raise
            print("Out of memory: try a smaller batch.")
    """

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

    Example:
        try:
            x.roll(1, dims=5)
        except StatusError as error:
            print(error.op, error.code.name, *error.trace, sep="\\n")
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


class _Derived(type):
    """The class of a StatusError that is another exception too. No module has it by its name."""

    _builtin: type[Exception]


def _make_error_class(builtin: type) -> type[StatusError]:
    if builtin is RuntimeError:
        return StatusError
    members = {"_builtin": builtin, "__module__": StatusError.__module__}
    return cast(type[StatusError], _Derived("StatusError", (StatusError, builtin), members))


_error_class: Callable[[type], type[StatusError]] = functools.cache(_make_error_class)


def _unpickle_class(builtin: type[Exception]) -> type[StatusError]:
    return _error_class(builtin)


def _pickle_class(derived: _Derived) -> Any:
    return _unpickle_class, (derived._builtin,)


# A DataLoader's worker sends the class of its error, and not the error.
copyreg.pickle(_Derived, _pickle_class)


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
