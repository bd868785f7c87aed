"""Formulas on tensors and numbers that broadcast."""

from typing import Any

import torch
from torch import Tensor

from ..._C import Target
from ..._xla.emit import Builder, emit, with_compiler, xla_type
from ..._xla.targets import Compiler
from ..._xla.tensor_info import is_xla_tensor
from .hlo import Op, broadcast_to, shape_of, widened


def _apply(compiler: Compiler, *operands: Op, formula: Builder, result: str, **options: Any) -> Op:
    shape = torch.broadcast_shapes(*map(shape_of, operands))
    common = (broadcast_to(operand.cast(widened(result)), shape) for operand in operands)
    return with_compiler(compiler, formula)(*common, **options).cast(result)


def elementwise(
    target: Target, formula: Builder, dtype: torch.dtype, *operands: Any, **options: Any
) -> Tensor:
    """Applies `formula` in `dtype`, or in f32 if that is narrower.

    The numbers are inputs of the graph, so that a new value compiles nothing.
    """
    device = next(each.device for each in operands if is_xla_tensor(each))
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.int64

    def on_device(operand: Any) -> Tensor:
        if is_xla_tensor(operand):
            return operand
        return torch.as_tensor(operand, dtype=wide, device="cpu").to(device)

    tensors = list(map(on_device, operands))
    options |= {"formula": formula, "result": xla_type(dtype)}
    return emit(target, _apply, tensors, [dtype], formula.__name__, **options)[0]
