"""Stock's einsum sits on the autograd key, and lowers the equation and its backward itself."""

import functools
from typing import Any

import torch
from torch import Tensor

from .._xla import modes
from ._core import Guard, Layer, Op, aten, record


def promoted(op: Op, tensors: list[Tensor]) -> Tensor | None:
    """Promotes the operands."""
    dtype = functools.reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    return None if dtype == tensors[0].dtype else op(tensors=[each.to(dtype) for each in tensors])


def conjugating(equation: str, tensors: list[Tensor], path: list[int] | None) -> Tensor | None:
    """Conjugates in the gradient of complex operands."""
    if not tensors[0].is_complex():
        return None
    alike = [tensor.to(tensors[0].dtype) for tensor in tensors]
    return aten.einsum.default.decompose(equation, alike, path=path)


def as_a_view(equation: str, tensors: list[Tensor], path: list[int] | None) -> Tensor | None:
    """Gives a view where nothing is summed, so that a write reaches the operand."""
    if len(tensors) != 1:
        return None
    stand_in = torch.empty(tensors[0].shape, dtype=tensors[0].dtype, device="meta")
    result = aten.einsum.default.decompose(equation, [stand_in])
    if result.untyped_storage() is not stand_in.untyped_storage():
        return None
    return aten.einsum.default.decompose(equation, tensors, path=path)


class _DifferentiableBackward(torch.autograd.Function):
    """Hands the gradient on to stock's backward, unless it is to be differentiated in turn."""

    @staticmethod
    def forward(context: Any, result: Tensor, equation: str, *operands: Tensor) -> Tensor:
        context.equation = equation
        context.save_for_backward(*operands)
        return result.clone()

    @staticmethod
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        needs = context.needs_input_grad[2:]
        if not torch.is_grad_enabled():
            # It may be one of the operands, and eager mode's hash tells which only of a clone.
            return grad.clone() if modes.is_eager() else grad, None, *(None for _ in needs)
        # As copies, the operands are told apart even if one descends from another.
        operands = [operand.to(grad.dtype, copy=True) for operand in context.saved_tensors]
        result = aten.einsum.default.decompose(context.equation, operands)
        wanted = [operand for operand, is_needed in zip(operands, needs, strict=True) if is_needed]
        found = iter(torch.autograd.grad(result, wanted, grad, create_graph=True))
        return None, None, *(next(found) if is_needed else None for is_needed in needs)


def twice_differentiable(op: Op, equation: str, tensors: list[Tensor]) -> Tensor:
    """Has a second derivative, which stock takes for 0."""
    result = op.stock()
    if result.grad_fn is None or "Einsum" not in result.grad_fn.name():
        return result
    return _DifferentiableBackward.apply(result, equation, *tensors)


record(
    aten.einsum.default,
    layer=Layer.ENTRY,
    guard=Guard.ON,
    corrections=[promoted, as_a_view, conjugating, twice_differentiable],
)
