"""Emits a custom call so that every argument counts in the graph's hash.

Stock hashes only the target, so a second call can run the first one's program. A user computation
is hashed whole, so the call is lowered once on placeholders and emitted as one.
"""

from collections.abc import Callable

import torch

from . import _xlac

Tensors = list[torch.Tensor]

# XLA has these, but a user computation's results come back with the signed dtype.
_UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}


def build_custom_call(
    like: Tensors,
    tpu: bool,
    target: bytes,
    shapes: list[list[int]],
    dtypes: list[torch.dtype],
    *options: object,
) -> Callable[[Tensors], Tensors]:
    """Returns a function that makes the call on inputs shaped `like` these."""

    def stock_call(inputs: Tensors) -> Tensors:
        if tpu:
            return _xlac.stock["_xla_tpu_custom_call"](inputs, target, shapes, dtypes)
        return _xlac.stock["_xla_custom_call"](inputs, target, shapes, dtypes, *options)

    name = "tpu_custom_call" if tpu else "custom_call"
    computation, order = _xlac.capture(name, stock_call, like)
    op = f"xla::{name}"
    needs_cast = not _UNSIGNED.isdisjoint(dtypes)

    def emit_lazily(inputs: Tensors) -> Tensors:
        outputs = _xlac.user_computation(op, [inputs[i] for i in order], computation)
        if needs_cast:
            return [output.to(dtype) for output, dtype in zip(outputs, dtypes, strict=True)]
        return outputs

    def emit(inputs: Tensors) -> Tensors:
        if not _xlac.is_eager():
            return emit_lazily(inputs)
        with _xlac.lazy_mode():  # Eager mode would run the call once for each output.
            outputs = emit_lazily(inputs)
        _xlac.run_together(outputs)
        return outputs

    return emit
