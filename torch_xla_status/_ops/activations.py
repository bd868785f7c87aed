"""Activations and softmax."""

import torch
from torch import Tensor

from .._lowerings.builder import hlo
from ._core import CPUS, DEVICES, Layer, Op, aten, checks, on, overloads, record
from ._core.degenerate import along_a_scalar, on_cpu_if_empty
from ._core.lowered import decomposition
from ._core.precision import in_f32
from ._core.specified import only


def elu(input: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    """Keeps the digits of small inputs, and takes any `alpha`."""
    negative = (input * input_scale).expm1() * (alpha * scale)
    return negative.where(input <= 0, input * scale)


def celu(input: Tensor, alpha: float) -> Tensor:
    """Keeps graphs that differ in `alpha` apart."""
    return elu(input, alpha, 1, 1 / alpha)


def selu(op: Op, input: Tensor) -> Tensor:
    """Is an `elu` to autograd, which has no rule for stock's own kernel."""
    function = aten.elu_ if op.overload._schema.is_mutable else aten.elu
    return function(input, 1.6732632423543772, 1.0507009873554805)


def elu_backward(
    grad_output: Tensor,
    alpha: float,
    scale: float,
    input_scale: float,
    is_result: bool,
    self_or_result: Tensor,
) -> Tensor:
    """Tells a saved input from a saved result."""
    saved = self_or_result
    growth = saved + alpha * scale if is_result else (saved * input_scale).exp() * (alpha * scale)
    return (grad_output * input_scale * growth).where(saved <= 0, grad_output * scale)


def hardtanh_backward(grad_output: Tensor, input: Tensor, min_val: float, max_val: float) -> Tensor:
    """Stops the gradient on the bounds."""
    return grad_output.masked_fill((input <= min_val) | (input >= max_val), 0)


def hardsigmoid_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """Stops the gradient on the bounds."""
    return (grad_output / 6).masked_fill(~(input.abs() < 3), 0)


def hardswish_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """Takes the outer slope on the bounds."""
    inside = grad_output * (input / 3 + 0.5)
    return inside.where(input < 3, grad_output).masked_fill(input <= -3, 0)


def softshrink(op: Op, input: Tensor) -> Tensor | None:
    """Keeps NaN."""
    return input.where(input.isnan(), op.stock()) if input.is_floating_point() else None


def threshold(input: Tensor, threshold: float, value: float) -> Tensor:
    """Keeps NaN, and the digits of its two numbers."""
    limit = threshold if input.is_floating_point() else int(threshold)
    return input.masked_fill(input <= limit, value)


def log_sigmoid(input: Tensor) -> tuple[Tensor, Tensor]:
    """Keeps -inf, and the digits of results near 0."""
    small = (-input.abs()).exp()
    return input.masked_fill(input > 0, 0) - small.log1p(), small


def log_sigmoid_backward(grad_output: Tensor, input: Tensor) -> Tensor:
    """Takes -inf."""
    return grad_output * (-input).sigmoid()


def exact_constants(op: Op) -> Tensor | None:
    """Uses PyTorch's decomposition for f64, since stock's constants are f32."""
    return op.decomposed() if op.tensors[0].dtype == torch.float64 else None


def _without_a_left_tail(input: hlo.Op, result: hlo.Op) -> hlo.Op:
    return hlo.where(input > hlo.constant(input, -6), result, input * hlo.constant(input, 0))


def gelu(op: Op, input: Tensor, approximate: str) -> Tensor | None:
    """Vanishes for very negative values, where XLA's erf stops just short of -1."""
    if approximate != "none":
        return None
    return op.emit(_without_a_left_tail, [input, op.stock()], input.dtype)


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
record(*overloads("leaky_relu mish silu softplus"), checks=[checks.floating])
record(
    aten.gelu.default,
    checks=[checks.floating, checks.real],
    corrections=[exact_constants, on(CPUS, gelu)],
)
record(aten.gelu_backward.default, corrections=[exact_constants])
record(aten.hardsigmoid.default, aten.hardswish.default, checks=[checks.floating, checks.real])
record(aten.hardshrink.default, checks=[checks.numeric])
record(aten.softshrink.default, checks=[checks.numeric], corrections=[on(DEVICES, softshrink)])
record(aten.glu.default, checks=[checks.floating], corrections=[on_cpu_if_empty])
record(aten.glu_backward.default, lowering=decomposition)
record(
    aten._softmax.default,
    aten._log_softmax.default,
    checks=[checks.softmax],
    corrections=[along_a_scalar, on_cpu_if_empty],
    wrappers=["cross_entropy"],
)
record(
    aten._softmax_backward_data.default,
    aten._log_softmax_backward_data.default,
    checks=[checks.same_dtype],
    corrections=[along_a_scalar],
)
