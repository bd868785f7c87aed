"""What the C++ core calls in Python. The python.h files in csrc/ are the other side."""

# ruff: noqa: F401
from torch import OutOfMemoryError, Tensor
from torch_xla.core import xla_builder as xb

from .._C import PoolGeometry, Target
from .._custom_calls.emitting import build_custom_call
from .._errors.classifier import (
    classify,
    execution_error,
    is_about_a_device,
    is_the_devices_own,
    is_withdrawn_kernel,
)
from .._errors.devices import misplaced_argument
from .._errors.status import Frame, StatusCode, StatusError, make_error
from .._errors.user_lines import calling_functional
from .._execution.automatic_sync import note_change_of_thread
from .._execution.captures import is_compiling, is_in_scan
from .._execution.cuts import are_computed, is_cheap_to_fetch, may_cut, may_use_history
from .._execution.eager import eager_operands
from .._execution.entry import execute, recover
from .._execution.graphs import device_locks, has_channels_last, reads_data
from .._execution.loops import before_new_work, before_read
from .._execution.steps import begin_step, drop_snapshots
from .._lowerings import numbers
from .._lowerings.builder import hlo
from .._ops._core.records import record_of
from .._ops._core.values import are_checked
from .._recipes.seeds import note_use_of_device
from .._xla import emit, xlac
from .._xla.computations import user_computation
from .._xla.runtime import device_count, upload_numbers
from .._xla.targets import hardware
from .._xla.tensor_info import need_materialization, tensor_id, xla_shape

collective_permute = xlac.stock["_xla_collective_permute"]
# It is never run, so it need not fit the operands that it is given.
ANY_COMPUTATION = xb.create_computation("roots", lambda x: x, [xb.mkshape("f32", ())])


def build_node(
    target: Target, name: str, operands: list[Tensor], geometry: PoolGeometry | None
) -> tuple[emit.Node, int]:
    if geometry is None:
        return emit.build_node(target, name, getattr(hlo, name), operands, {})
    from .._lowerings.pooling.builders import builder  # Not every program pays for these.

    return emit.build_node(target, name, builder(name, geometry), operands, {})


def build_with_numbers(
    target: Target, name: str, operands: list[Tensor], options: list[int]
) -> tuple[emit.Node, int]:
    return emit.build_node(target, name, getattr(numbers, name), operands, {"options": options})


def raise_if_out_of_memory(op: str, failure: BaseException) -> None:
    if is_the_devices_own(failure):
        raise execution_error(
            op.rpartition("::")[2].partition(".")[0], failure, "the op"
        ) from failure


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
    """Builds the exception for a Status; see Note [From Status to exception]."""
    name = record_of(op).name_under(calling_functional()) if is_dispatched else op
    if is_about_a_device(detail) and (misplaced := misplaced_argument()):
        (name, detail), verbatim = misplaced, False
    if code == StatusCode.RESOURCE_EXHAUSTED:
        builtin = OutOfMemoryError
    frames = [Frame(*frame) for frame in trace]
    return make_error(name, detail, StatusCode(code), builtin, frames, cpp_stack, verbatim)
