"""Emits a custom call so that every argument counts in the graph's hash.

Stock hashes only the target, so a second call can run the first one's program:
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/ops/custom_call.cpp#L18
A user computation is hashed whole, so the call is lowered once on placeholders and emitted as one.
"""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any

import torch

from .. import _C
from .._debug.observing.binding_ops import note
from .._execution import entry
from .._execution.tracking import patch_and_track, refuse_under_jit_trace
from .._kernels.pallas import call_whole
from .._kernels.payloads import Payload
from .._kernels.tracing import Traced
from .._ops._core.skipping import SKIPPED
from .._xla import computations, modes, runtime, targets, xlac
from .._xla.patches import Function
from .._xla.tensor_info import xla_shape
from ..ffi import _kernel_errors, _plugin
from . import runnable

Tensors = list[torch.Tensor]
Emit = Callable[[Tensors], Tensors]


@dataclasses.dataclass
class _Recursive:
    """A closure that named itself would be a cycle, and so outlive its place in the cache."""

    function: Callable[[Emit, Tensors], Tensors]

    def __call__(self, inputs: Tensors) -> Tensors:
        return self.function(self, inputs)


@patch_and_track("_xla_custom_call")
def custom_call(stock: Function, /, *args: Any, **kwargs: Any) -> Tensors:
    return (stock if "custom_call" in SKIPPED else _C.custom_call)(*args, **kwargs)


@patch_and_track("_xla_tpu_custom_call")
def tpu_custom_call(stock: Function, /, *args: Any, **kwargs: Any) -> Tensors:
    if len(args) == 4 and isinstance(args[1], Traced):
        return call_whole(args[1], args[0], *args[2:])
    if len(args) == 4 and isinstance(payload := args[1], Payload):
        payload.signature.check(args[0], *args[2:])
        if _C.current_target() in targets.CPUS:
            return payload.interpret(args[0])
    return (stock if "custom_call" in SKIPPED else _C.tpu_custom_call)(*args, **kwargs)


def build_custom_call(
    like: Tensors,
    tpu: bool,
    target: bytes,
    shapes: list[list[int]],
    dtypes: list[torch.dtype],
    *options: Any,
) -> tuple[Emit, int]:
    """Returns a function that makes the call on inputs shaped `like` these, and the bytes it holds.

    `options` are stock's: has_side_effect, backend_config, api_version and frontend_attributes.
    """

    def stock_call(inputs: Tensors) -> Tensors:
        if tpu:
            return xlac.stock["_xla_tpu_custom_call"](inputs, target, shapes, dtypes)
        return xlac.stock["_xla_custom_call"](inputs, target, shapes, dtypes, *options)

    def compile_alone() -> None:
        inputs = [computations.placeholder(input_shapes[i]) for i in order]
        runtime.try_compiling(lambda: computations.user_computation(op, inputs, computation))

    kind = "tpu_custom_call" if tpu else "custom_call"
    input_shapes = [xla_shape(tensor, "") for tensor in like]
    digest = hashlib.sha256(repr((input_shapes, target, shapes, dtypes, options)).encode())
    name, op = f"{kind}_{digest.hexdigest()[:16]}", f"xla::{kind}"
    computation, order, size = computations.capture(name, stock_call, input_shapes)

    shown = kind if tpu else target.decode(errors="backslashreplace")
    # Its handler may be registered only after the call.
    is_ffi = not tpu and _plugin.is_loaded() and options[2] == _plugin.API_VERSION
    is_kernel = is_ffi and _plugin.has_handler(shown)
    is_identity = shown == "Sharding" and (shapes, dtypes) == ([[*like[0].shape]], [like[0].dtype])
    # Accelerators word their errors in ways that we cannot test, so calls go to them untried.
    trusted = shown in ("TopK", "Qr", "Eigh") or targets.hardware() in targets.ACCELERATORS
    call = runnable.UntestedCall(
        name, shown, tpu, compile_alone, runs=trusted or is_kernel or is_identity
    )

    def emit(itself: Emit, inputs: Tensors) -> Tensors:
        refuse_under_jit_trace(kind, inputs)
        if _C.current_export():
            return stock_call(inputs)
        if modes.is_eager():
            with modes.lazy_mode():  # Eager mode would run the call once for each output.
                outputs = itself(inputs)
            entry.compute(kind, outputs)
            return outputs
        outputs = computations.user_computation(op, [inputs[i] for i in order], computation)
        _C.track(outputs)
        if not call.runs:
            runnable.note(call, outputs[0])
        if is_ffi:
            _kernel_errors.note_call(shown)
        outputs = _C.with_dtypes(outputs, dtypes)
        if tpu or not options[0]:  # A call with side effects is never made again.
            note(kind, outputs, inputs, itself)
        return outputs

    return _Recursive(emit), size
