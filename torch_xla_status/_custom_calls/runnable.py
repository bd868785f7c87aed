"""Keeps a custom call that cannot run from reaching a sync, which would lose every pending tensor.

An unknown target is legal at the call, because graphs are exported with such targets. So a call is
only noted there. Before a graph that holds it runs, it is compiled once on its own.
"""

import dataclasses
import threading
from collections.abc import Callable

import torch

from .. import _C
from .._errors import StatusCode, StatusError, python_error
from .._errors.classifier import XLA_ERRORS, is_interruption, is_unknown_target
from .._errors.user_lines import Line, user_line
from .._execution import graphs, hooks
from .._xla import runtime, xlac

_MOST_NOTED_CALLS = 1024


@dataclasses.dataclass(eq=False)
class UntestedCall:
    name: str  # Of its computation, by which a program's text shows it.
    target: str
    tpu: bool
    compile_alone: Callable[[], None]
    runs: bool = False
    line: Line | None = None
    uses: list[_C.Pending] = dataclasses.field(default_factory=list)

    @property
    def is_pending(self) -> bool:
        return any(use.is_alive for use in self.uses)


_noted: dict[str, UntestedCall] = {}
_lock = threading.Lock()


def note(call: UntestedCall, result: torch.Tensor) -> None:
    call.line, use = user_line(), graphs.watch(result)
    with _lock:
        while call.uses and not call.uses[-1].is_alive:
            call.uses.pop()
        call.uses.append(use)
        if call.name not in _noted:  # Each holds its computation, so those that were dropped go.
            for each in [each for each in _noted.values() if not each.is_pending]:
                del _noted[each.name]
        _noted[call.name] = call
        if len(_noted) > _MOST_NOTED_CALLS:
            del _noted[next(iter(_noted))]
        hooks.switch(hooks.Stage.REFUSE, _refuse_what_cannot_run, True)


def _refuse_what_cannot_run(run: hooks.Run) -> None:
    if not (run.ends_step or run.tensors):
        return
    program = xlac.XLAC._get_xla_tensors_hlo_proto(run.tensors) if run.tensors else None
    for call in list(_noted.values()):
        if call.is_pending and (program is None or call.name.encode() in program):
            _try_compiling(call)
        if call.runs or not call.is_pending:
            with _lock:
                _noted.pop(call.name, None)
                hooks.switch(hooks.Stage.REFUSE, _refuse_what_cannot_run, bool(_noted))


def _try_compiling(call: UntestedCall) -> None:
    try:
        call.compile_alone()
    except XLA_ERRORS as failure:
        if is_interruption(failure):
            raise
        if is_unknown_target(failure):
            raise _unknown_target(call) from failure
        if call.target == "Sharding":
            raise python_error(
                "custom_call(Sharding)",
                f"expected the output to have the input's shape and dtype, "
                f"in the call at {call.line}.",
            ) from failure
        # Anything else may come of compiling the call out of its context.
    call.runs = True


def _unknown_target(call: UntestedCall) -> StatusError:
    advice = "" if call.tpu else "Register a kernel with torch_xla_status.ffi (api_version=4), or "
    return python_error(
        "tpu_custom_call" if call.tpu else f"custom_call({call.target})",
        f"expected a target that platform {runtime.platform()} can run, got `{call.target}` from "
        f"the call at {call.line}. {advice}{'Delete' if call.tpu else 'delete'} the tensors that "
        "depend on it; the others are intact.",
        StatusCode.NOT_FOUND,
    )
