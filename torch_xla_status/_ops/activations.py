"""Activations and softmax."""

from typing import Any

import torch
from torch import Tensor

from .._C import Layer, checks
from .._xla.targets import is_exporting
from ._core.degenerate import along_a_scalar, of_nothing
from ._core.lowered import decomposition
from ._core.precision import in_f32
from ._core.records import Op, aten, record
from ._core.specified import only


def elu(op: Op, input: Tensor, alpha: float, scale: float, input_scale: float) -> Any:
    """Keeps the digits of small inputs, and takes any `alpha`."""
    negative = (input * input_scale).expm1() * (alpha * scale)
    return negative.where(input <= 0, input * scale)


def celu(op: Op, input: Tensor, alpha: float) -> Any:
    """Keeps graphs that differ in `alpha` apart."""
    return elu(op, input, alpha, 1, 1 / alpha)


def selu(op: Op, input: Tensor) -> Any:
    """Is an `elu` to autograd, which has no rule for stock's own kernel."""
    function = aten.elu_ if op.overload._schema.is_mutable else aten.elu
    return function(input, 1.6732632423543772, 1.0507009873554805)


def elu_backward(
    op: Op,
    grad: Tensor,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    saved: Tensor,
) -> Any:
    """Tells a saved input from a saved result."""
    growth = saved + alpha * scale if is_result else (saved * input_scale).exp() * (alpha * scale)
    return (grad * input_scale * growth).where(saved <= 0, grad * scale)


def hardtanh_backward(op: Op, grad: Tensor, input: Tensor, low: float, high: float) -> Any:
    """Stops the gradient on the bounds."""
    return grad.masked_fill((input <= low) | (input >= high), 0)


def hardsigmoid_backward(op: Op, grad: Tensor, input: Tensor) -> Any:
    """Stops the gradient on the bounds."""
    return (grad / 6).masked_fill(~(input.abs() < 3), 0)


def hardswish_backward(op: Op, grad: Tensor, input: Tensor) -> Any:
    """Takes the outer slope on the bounds."""
    return (grad * (input / 3 + 0.5)).where(input < 3, grad).masked_fill(input <= -3, 0)


def softshrink(op: Op, input: Tensor, _: float) -> Any:
    """Keeps NaN."""
    if is_exporting() or not input.is_floating_point():
        return None
    return input.where(input.isnan(), op.stock()[0])


def threshold(op: Op, input: Tensor, limit: float, value: float) -> Any:
    """Keeps NaN, and the digits of its two numbers."""
    return input.masked_fill(input <= (limit if input.is_floating_point() else int(limit)), value)


def log_sigmoid(op: Op, input: Tensor) -> Any:
    """Keeps -inf, and the digits of results near 0."""
    small = (-input.abs()).exp()
    return input.masked_fill(input > 0, 0) - small.log1p(), small


def log_sigmoid_backward(op: Op, grad: Tensor, input: Tensor, _: Tensor) -> Any:
    """Takes -inf."""
    return grad * (-input).sigmoid()


def exact_constants(op: Op, input: Tensor, *rest: Any) -> Any:
    """Uses PyTorch's decomposition for f64, since stock's constants are f32."""
    if input.dtype != torch.float64:
        return None
    return op.decomposed(input, *rest)


record(aten.elu.default, checks=[checks.floating], corrections=[in_f32, elu])
record(aten.celu.default, checks=[checks.floating], corrections=[in_f32, celu])
record(
    aten.selu.default,
    aten.selu_.default,
    layer=Layer.ENTRY,
    checks=[checks.floating],
    corrections=[selu],
)
record(aten.elu_backward.default, corrections=[in_f32, elu_backward])
record(aten.hardtanh_backward.default, corrections=[hardtanh_backward])
record(aten.hardsigmoid_backward.default, corrections=[hardsigmoid_backward])
record(aten.hardswish_backward.default, corrections=[in_f32, hardswish_backward])
record(aten.threshold.default, corrections=[threshold])
record(
    aten.log_sigmoid_forward.default,
    checks=[checks.floating],
    corrections=[in_f32, log_sigmoid],
    specified=only(0),
)
record(
    aten.log_sigmoid_backward.default,
    corrections=[in_f32, log_sigmoid_backward],
    scratch_from=aten.log_sigmoid_forward.default,
)
record(
    aten.leaky_relu.default,
    aten.mish.default,
    aten.silu.default,
    aten.softplus.default,
    checks=[checks.floating],
)
record(aten.gelu.default, checks=[checks.floating, checks.real], corrections=[exact_constants])
record(aten.gelu_backward.default, corrections=[exact_constants])
record(
    aten.hardsigmoid.default,
    aten.hardswish.default,
    checks=[checks.floating, checks.real],
)
record(aten.hardshrink.default, checks=[checks.numeric])
record(aten.softshrink.default, checks=[checks.numeric], corrections=[softshrink])
record(aten.glu.default, checks=[checks.floating], corrections=[of_nothing])
record(aten.glu_backward.default, lowering=decomposition)
record(
    aten._softmax.default,
    aten._log_softmax.default,
    checks=[checks.softmax],
    corrections=[along_a_scalar, of_nothing],
    wrappers=["cross_entropy"],
)
record(
    aten._softmax_backward_data.default,
    aten._log_softmax_backward_data.default,
    checks=[checks.same_dtype],
    corrections=[along_a_scalar],
)
