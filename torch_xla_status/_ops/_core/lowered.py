"""Lowerings that many families share, for ops that stock sends to the CPU."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from ..._lowerings.builder import hlo
from ..._lowerings.builder.emit import elementwise, xla_type
from .precision import NARROW, in_f32
from .records import Lowering, Op

FLOATS = (torch.float32, torch.float64, *NARROW)


def are_alike(*args: Any, among: tuple[torch.dtype, ...] = FLOATS) -> bool:
    """Whether the tensors are on xla and have one dtype. CPU judges any other mix."""
    kinds = {(arg.device.type, arg.dtype) for arg in args if isinstance(arg, Tensor)}
    return len(kinds) == 1 and kinds <= {("xla", dtype) for dtype in among}


def of_floats(lowering: Lowering) -> Lowering:
    """Limits a lowering to tensors of one floating-point dtype."""

    @functools.wraps(lowering)
    def limited(op: Op, *args: Any) -> Any:
        return lowering(op, *args) if are_alike(*args) else None

    return limited


def holds_true_floats() -> bool:
    """False under XLA_USE_BF16 and XLA_DOWNCAST_BF16, where stock's fallback still has f32."""
    return xla_type(torch.float32) == "f32"


def in_true_f32(lowering: Lowering) -> Lowering:
    """For a lowering whose steps are tensors: it declines where they would be rounded to bf16."""

    @functools.wraps(lowering)
    def limited(op: Op, *args: Any) -> Any:
        return lowering(op, *args) if holds_true_floats() else None

    return limited


@in_true_f32
@of_floats
def decomposition(op: Op, *args: Any) -> Any:
    """PyTorch's decomposition."""
    result = in_f32(op, *args)
    return op.decomposed(*args) if result is None else result


def formula(function: Callable[..., hlo.Op], **options: Hashable) -> Lowering:
    """Returns the lowering of a pointwise op whose result is a real float."""

    def lowering(op: Op, *operands: Any) -> Any:
        """A formula."""
        if op.dtype not in FLOATS or any(torch.as_tensor(each).is_complex() for each in operands):
            return None
        return elementwise(function, op.dtype, *operands, **options)

    return lowering
