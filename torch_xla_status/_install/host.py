"""What the C++ core calls in Python; the host.h files in csrc/ are the other side."""

# ruff: noqa: F401
from .._custom_calls.emitting import build_custom_call
from .._errors.classifier import classify, is_withdrawn_kernel
from .._errors.status import Frame, StatusCode, StatusError, make_error
from .._errors.user_lines import calling_functional
from .._lowerings.pooling import build_lowering
from .._ops._core.records import record_of
from .._xla.cuts import is_in_scan, may_cut, watch_pending
from .._xla.runs import read
from .._xla.targets import on_accelerator
from .._xla.xlac import user_computation, xla_shape


def error_from_status(
    builtin: type[Exception],
    code: int,
    op: str,
    is_dispatched: bool,
    detail: str,
    trace: list[tuple[str, str, int]],
    cpp_stack: str,
    verbatim: bool,
) -> StatusError:
    name = record_of(op).name_under(calling_functional()) if is_dispatched else op
    frames = [Frame(*frame) for frame in trace]
    return make_error(name, detail, StatusCode(code), builtin, frames, cpp_stack, verbatim)
