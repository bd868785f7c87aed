"""Checks the operands of `_xla_user_computation`, which stock compares only at the next sync."""

import functools
import re
from collections.abc import Sequence

import torch

from .._debug.observing.binding_ops import add_computation
from .._errors import python_error
from .._execution.tracking import patch_and_track
from .._xla import computations
from .._xla.patches import Function
from .._xla.tensor_info import is_xla_tensor, xla_shape

_OP = "user_computation"


@functools.lru_cache(maxsize=64)
def _parameters(computation: computations.Computation) -> list[str] | None:
    """Returns shapes such as "f32[2,3]", or None if one is a tuple, a token or dynamic."""
    found = re.search(
        r"entry_computation_layout=\{\((.*?)\)->", computations.computation_text(computation)
    )
    if not found or re.search(r"[(?]|<=|token", found[1]):
        return None
    return re.findall(r"\w+\[[\d,]*\]", found[1])


@patch_and_track("_xla_user_computation")
def user_computation(
    stock: Function,
    name: str,
    inputs: Sequence[torch.Tensor],
    computation: computations.Computation,
) -> list[torch.Tensor]:
    given = []
    for position, tensor in enumerate(inputs):
        if not is_xla_tensor(tensor):
            found = f"one on {tensor.device}" if torch.is_tensor(tensor) else type(tensor).__name__
            detail = f"expected `inputs[{position}]` to be a tensor on the xla device, got {found}."
            raise python_error(_OP, detail)
        shape = xla_shape(tensor, "")
        given.append(f"{shape['type']}[{','.join(map(str, shape['sizes']))}]")
    if not given:
        raise python_error(_OP, "expected at least 1 input tensor.")
    expected = _parameters(computation)
    if expected is not None and given != expected:
        detail = (
            f"expected the inputs ({', '.join(expected)}) for {name}, got ({', '.join(given)})."
        )
        raise python_error(_OP, detail)
    return add_computation(name, inputs, computation)
