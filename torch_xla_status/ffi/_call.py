"""Calls of FFI handlers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .. import _C
from .._errors import python_error
from .._xla.gradients import without_gradient
from ._attributes import encode_attributes
from ._plugin import API_VERSION

_ADVICE = "Give it one with torch.library.custom_op, or detach its inputs."


class Output(NamedTuple):
    """The shape and dtype of one result. A tensor, which has both, serves as well.

    Example:
        ffi.Output([8, 64], torch.float32)
    """

    shape: Sequence[int]
    dtype: torch.dtype


def call(target: str, outputs: Any, *, has_side_effect: bool = False) -> Callable[..., Any]:
    """Returns a function that takes tensors, and attributes by keyword, and calls `target`.

    Args:
        target: The name that the handler was registered under.
        outputs: An `Output` or a tensor, for one result; a list or tuple of them, for a tuple.
        has_side_effect: Keeps XLA from merging equal calls in one graph.

    Example:
        rms_norm = ffi.call("rms_norm", ffi.Output(x.shape, x.dtype))
        y = rms_norm(x, weight, eps=1e-5)
    """
    op = f"custom_call({target})"
    single = hasattr(outputs, "dtype") or not isinstance(outputs, list | tuple)
    described = [outputs] if single else outputs
    if not all(hasattr(output, "shape") and hasattr(output, "dtype") for output in described):
        detail = f"expected each output to be an ffi.Output or a tensor, got {outputs!r}."
        raise python_error(op, detail, builtin=TypeError)
    shapes = [output.shape for output in described]
    dtypes = [output.dtype for output in described]

    def invoke(*inputs: torch.Tensor, **attributes: Any) -> Any:
        config = encode_attributes(op, attributes)

        def run() -> list[torch.Tensor]:
            return _C.custom_call(
                inputs, target, shapes, dtypes, has_side_effect, config, API_VERSION, {}
            )

        results = without_gradient(op, _ADVICE, run, inputs)
        return results[0] if single else tuple(results)

    return invoke
