"""XLA computations, and how one is made from a function on tensors."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .modes import lazy_mode
from .xlac import XLAC, stock

Computation = Any
_BYTES_A_CHARACTER = 8  # Of a computation's text, in the messages that hold it.
user_computation = XLAC._xla_user_computation
computation_text = XLAC._xla_computation_text


def bytes_of(computation: Computation) -> int:
    """Estimates the memory that a computation takes, from its text."""
    text = computation_text(computation)
    elided = re.findall(r"\[([\d,]+)\]\S* constant\(\{\.\.\.\}\)", text)
    elements = sum(math.prod(map(int, sizes.split(","))) for sizes in elided)
    return _BYTES_A_CHARACTER * len(text) + 8 * elements


def placeholder(shape: Any) -> torch.Tensor:
    """Returns a tensor with no memory, for graphs that are compiled but never run."""
    return stock["_xla_create_placeholder_tensor"](shape)


def capture(
    name: str, function: Callable[[list[torch.Tensor]], list[torch.Tensor]], shapes: Sequence[Any]
) -> tuple[Computation, list[int], int]:
    """Lowers `function` on tensors of these XLA shapes, without running it.

    Returns the computation, for each of its parameters the position of its shape, and its bytes.
    """
    with lazy_mode():  # Eager mode would run the placeholders, which have no memory.
        inputs = [placeholder(shape) for shape in shapes]
        computation, _, positions, size = lower_with_parameters(name, function(inputs), inputs)
    return computation, sorted(range(len(inputs)), key=positions.__getitem__), size


def lower_with_parameters(
    name: str, results: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
) -> tuple[Computation, list[torch.Tensor], list[int], int]:
    """Returns the computation, its parameters, each input's place there or -1, and its bytes."""
    context = XLAC.lowering.LoweringContext(name)
    context.build(results)
    parameters, proto = context.device_parameter_id_tensor_mapping(), context.hlo()
    return (
        XLAC._xla_op_computation_from_module_proto(name, proto),
        [parameters[place] for place in range(len(parameters))],
        list(map(context.tensor_parameter_id, inputs)),
        _BYTES_A_CHARACTER * len(proto),
    )
