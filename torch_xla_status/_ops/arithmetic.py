"""Arithmetic on two or three operands."""

import math

import torch
from torch import Tensor

from .._lowerings import arithmetic
from ._core import CPUS, Guard, Op, Scalar, aten, checks, methods, on, overloads, record
from ._core.precision import NARROW, common_arithmetic, common_dtype, half_in_f32, is_past_the_range
from ._core.values import Check, Checks, is_zero

Operand = Tensor | Scalar


def by_a_number(
    op: Op, input: Operand, other: Operand, rounding_mode: str | None = None
) -> Tensor | None:
    """Does not round a divisor to bf16 or f16, and takes complex numbers."""
    if not torch.is_tensor(input) or torch.is_tensor(other) or rounding_mode:
        return None
    if op.overload is aten.div.Scalar:
        return input / other if input.is_complex() or isinstance(other, complex) else None
    return aten.div.Scalar(input, other) if torch.result_type(input, other) in NARROW else None


def by_a_wide_integer(
    op: Op, input: Operand, other: Operand, rounding_mode: str | None = None
) -> Tensor | None:
    """Does not wrap an integer that the other operand's dtype cannot hold, as in `bytes / 256`."""
    if rounding_mode or not torch.is_tensor(input):
        return None
    if torch.is_tensor(other):
        is_integer = not any(each.is_floating_point() or each.is_complex() for each in op.tensors)
        is_wide = is_integer and input.dtype != other.dtype and min(input.dim(), other.dim()) == 0
    else:
        is_wide = type(other) is int and is_past_the_range(other, input.dtype)
    return op.mapped(lambda tensor: tensor.to(torch.get_default_dtype())) if is_wide else None


def rounded_division(
    op: Op, input: Operand, other: Operand, rounding_mode: str | None = "floor"
) -> Tensor | None:
    """Divides integers exactly, and floors the true quotient of floats."""
    dtype = torch.result_type(input, other)
    if rounding_mode == "floor" and dtype != torch.bool:
        return op.elementwise(arithmetic.floor_divide, dtype, input, other)
    if rounding_mode == "trunc" and dtype != torch.bool and not dtype.is_floating_point:
        return op.elementwise(arithmetic.trunc_divide, dtype, input, other)
    return None


def remainder(op: Op, input: Tensor | float, other: Tensor | float) -> Tensor | None:
    """Takes an infinite divisor, and mixed or unsigned dtypes."""
    dtype = torch.result_type(input, other)
    may_be_infinite = dtype.is_floating_point and (torch.is_tensor(other) or math.isinf(other))
    is_plain = dtype.is_signed and all(tensor.dtype == dtype for tensor in op.tensors)
    if dtype == torch.bool or (is_plain and not may_be_infinite):
        return None
    return op.elementwise(arithmetic.remainder, dtype, input, other)


def shift(op: Op, input: Tensor, other: Tensor | int) -> Tensor | None:
    """Shifts bits, where stock multiplies or divides by a power of 2."""
    dtype = torch.result_type(input, other)
    if dtype == torch.bool:
        return None
    if not torch.is_tensor(other):
        other = torch.full((), other, dtype=dtype, device=input.device)
    is_left = op.overload.overloadpacket is aten.__lshift__
    shifted = torch.bitwise_left_shift if is_left else torch.bitwise_right_shift
    return shifted(input, other).to(dtype)


def power_of_minus_one(op: Op, input: Tensor, exponent: Operand) -> Tensor | None:
    """Gives -1 to a negative integer power its sign."""
    if not torch.is_tensor(exponent) or input.dtype != exponent.dtype:
        return None
    if input.is_floating_point() or input.is_complex() or not input.dtype.is_signed:
        return None
    return (1 - 2 * (exponent & 1)).where(input == -1, op.stock())


def root(op: Op, input: Tensor, exponent: Scalar) -> Tensor | None:
    """Takes a power of 0.5 or -0.5 as a square root, which differs at -inf and -0.0."""
    if not (input.is_floating_point() and isinstance(exponent, float) and 0 < abs(exponent) < 1):
        return None
    if abs(exponent) != 0.5:
        return op.stock()
    return input.sqrt() if exponent > 0 else input.rsqrt()


def lerp(op: Op, input: Tensor, end: Tensor, weight: Operand) -> Tensor | None:
    """Reaches `end` exactly, and does not round the weight to bf16 or f16."""
    if not input.is_floating_point() or input.dtype != end.dtype:
        return None
    if not torch.is_tensor(weight) and abs(weight) < 1 and input.dtype not in NARROW:
        return None
    return op.elementwise(arithmetic.lerp, input.dtype, input, end, weight)


def unrounded_factor(op: Op, input: Tensor, tensor1: Tensor, tensor2: Tensor) -> Tensor | None:
    """Promotes the operands before `value` takes the dtype of one."""
    if input.dtype == tensor1.dtype == tensor2.dtype:
        return None
    dtype = op.mapped(lambda tensor: torch.empty_like(tensor, device="meta")).dtype
    return op.mapped(lambda tensor: tensor.to(dtype))


def divisor_is_not_zero(outputs: list[Tensor], other: Operand) -> Checks:
    is_integer = not (outputs[0].is_floating_point() or outputs[0].is_complex())
    if is_integer and outputs[0].numel() and (torch.is_tensor(other) or other == 0):
        message = "expected a non-zero integer divisor, got {} (ZeroDivisionError)"
        yield Check(is_zero, (), [torch.as_tensor(other)], message)


record(*overloads("add sub rsub mul", "Tensor"), corrections=[common_arithmetic])
record(
    aten.div.Tensor,
    aten.div.Scalar,
    corrections=[by_a_wide_integer, by_a_number, common_arithmetic],
)
record(
    aten.pow.Tensor_Scalar,
    checks=[checks.integer_power],
    corrections=[on(CPUS, root)],
    when_changing=methods.to_a_power,
)
record(aten.pow.Scalar, when_changing=methods.power_of)
record(aten.pow.Tensor_Tensor, corrections=[common_dtype, power_of_minus_one])
record(aten.lerp.Scalar, aten.lerp.Tensor, corrections=[lerp])
record(aten.addcmul.default, aten.addcdiv.default, corrections=[unrounded_factor, half_in_f32])
record(*overloads("bitwise_and bitwise_or bitwise_xor", "Tensor"), corrections=[common_dtype])
SHIFTS = overloads("bitwise_left_shift bitwise_right_shift", "Tensor")
record(*SHIFTS, checks=[checks.bitwise], corrections=[common_dtype])
OPERATORS = overloads("__lshift__ __rshift__", "Scalar Tensor")
record(*OPERATORS, checks=[checks.bitwise], corrections=[shift])
record(
    aten.div.Tensor_mode,
    checks=[checks.rounded_division],
    guard=Guard.AFTER_STOCK,
    corrections=[rounded_division, by_a_wide_integer, by_a_number, common_arithmetic],
    values=divisor_is_not_zero,
)
DIVISION = {"checks": [checks.real], "values": divisor_is_not_zero}
record(aten.floor_divide.default, corrections=[rounded_division], **DIVISION)
record(aten.remainder.Tensor, aten.remainder.Scalar, corrections=[remainder], **DIVISION)
record(aten.fmod.Tensor, aten.fmod.Scalar, corrections=[common_dtype], **DIVISION)
record(aten.add_.Tensor, updates_with=aten.add.Tensor)
record(aten.sub_.Tensor, updates_with=aten.sub.Tensor)
record(aten.mul_.Tensor, updates_with=aten.mul.Tensor)
record(aten.div_.Tensor, updates_with=aten.div.Tensor)
record(aten.lerp_.Scalar, updates_with=aten.lerp.Scalar)
record(aten.addcmul_.default, updates_with=aten.addcmul.default)
record(aten.addcdiv_.default, updates_with=aten.addcdiv.default)
