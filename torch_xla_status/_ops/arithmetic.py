"""Arithmetic on two or three operands."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, checks
from .._lowerings import arithmetic
from .._lowerings.builder.emit import elementwise
from ._core.precision import NARROW, common_arithmetic, common_dtype, half_in_f32
from ._core.records import Op, aten, record
from ._core.values import Check, Checks, is_zero


def by_a_number(op: Op, input: Any, other: Any, *mode: str | None) -> Any:
    """Does not round a divisor to bf16 or f16, and takes complex numbers."""
    if not torch.is_tensor(input) or torch.is_tensor(other) or any(mode):
        return None
    if op.overload is aten.div.Scalar:
        return input / other if input.is_complex() or isinstance(other, complex) else None
    return aten.div.Scalar(input, other) if torch.result_type(input, other) in NARROW else None


def rounded_division(op: Op, input: Any, other: Any, mode: str | None = "floor") -> Any:
    """Divides integers exactly, and floors the true quotient of floats."""
    dtype = torch.result_type(input, other)
    if mode not in ("floor", "trunc") or dtype == torch.bool:
        return None
    if mode == "floor":
        return elementwise(arithmetic.floor_divide, dtype, input, other)
    if dtype.is_floating_point:
        return None
    return elementwise(arithmetic.trunc_divide, dtype, input, other)


def remainder(op: Op, input: Any, other: Any) -> Any:
    """Takes an infinite divisor, and mixed or unsigned dtypes."""
    dtype = torch.result_type(input, other)
    tensors = [each for each in (input, other) if torch.is_tensor(each)]
    may_be_infinite = dtype.is_floating_point and (torch.is_tensor(other) or math.isinf(other))
    is_plain = dtype.is_signed and all(tensor.dtype == dtype for tensor in tensors)
    if dtype == torch.bool or (is_plain and not may_be_infinite):
        return None
    return elementwise(arithmetic.remainder, dtype, input, other)


def shift(op: Op, input: Tensor, other: Any) -> Any:
    """Shifts bits, where stock multiplies or divides by a power of 2."""
    dtype = torch.result_type(input, other)
    if dtype == torch.bool:
        return None
    if not torch.is_tensor(other):
        other = torch.full((), other, dtype=dtype, device=input.device)
    is_left = op.overload.overloadpacket is aten.__lshift__
    shifted = torch.bitwise_left_shift if is_left else torch.bitwise_right_shift
    return shifted(input, other).to(dtype)


def power_of_minus_one(op: Op, input: Tensor, exponent: Tensor) -> Any:
    """Gives -1 to a negative integer power its sign."""
    if not torch.is_tensor(exponent) or input.dtype != exponent.dtype:
        return None
    if input.is_floating_point() or input.is_complex() or not input.dtype.is_signed:
        return None
    return (1 - 2 * (exponent & 1)).where(input == -1, op.stock()[0])


def lerp(op: Op, start: Tensor, end: Tensor, weight: Any) -> Any:
    """Reaches `end` exactly, and does not round the weight to bf16 or f16."""
    if not start.is_floating_point() or start.dtype != end.dtype:
        return None
    if not torch.is_tensor(weight) and abs(weight) < 1 and start.dtype not in NARROW:
        return None
    return elementwise(arithmetic.lerp, start.dtype, start, end, weight)


def unrounded_factor(op: Op, input: Tensor, first: Tensor, second: Tensor, value: Any) -> Any:
    """Promotes the operands before `value` takes the dtype of one."""
    if input.dtype == first.dtype == second.dtype:
        return None
    on_meta = (torch.empty_like(each, device="meta") for each in (input, first, second))
    dtype = op(*on_meta, value).dtype
    return op(input.to(dtype), first.to(dtype), second.to(dtype), value)


def divisor_is_not_zero(outputs: Sequence[Tensor], _: Any, divisor: Any, *rest: Any) -> Checks:
    is_integer = not (outputs[0].is_floating_point() or outputs[0].is_complex())
    if is_integer and outputs[0].numel() and (torch.is_tensor(divisor) or divisor == 0):
        message = "expected a non-zero integer divisor, got {} (ZeroDivisionError)"
        yield Check(is_zero, (), [torch.as_tensor(divisor)], message)


record(
    aten.add.Tensor,
    aten.sub.Tensor,
    aten.rsub.Tensor,
    aten.mul.Tensor,
    corrections=[common_arithmetic],
)
record(aten.div.Tensor, aten.div.Scalar, corrections=[by_a_number, common_arithmetic])
record(aten.pow.Tensor_Scalar, checks=[checks.integer_power])
record(aten.pow.Tensor_Tensor, corrections=[common_dtype, power_of_minus_one])
record(aten.lerp.Scalar, aten.lerp.Tensor, corrections=[lerp])
record(aten.addcmul.default, aten.addcdiv.default, corrections=[unrounded_factor, half_in_f32])
record(
    aten.bitwise_and.Tensor,
    aten.bitwise_or.Tensor,
    aten.bitwise_xor.Tensor,
    corrections=[common_dtype],
)
record(
    aten.bitwise_left_shift.Tensor,
    aten.bitwise_right_shift.Tensor,
    checks=[checks.bitwise],
    corrections=[common_dtype],
)
record(
    aten.__lshift__.Scalar,
    aten.__lshift__.Tensor,
    aten.__rshift__.Scalar,
    aten.__rshift__.Tensor,
    checks=[checks.bitwise],
    corrections=[shift],
)
record(
    aten.div.Tensor_mode,
    checks=[checks.rounded_division],
    guard=Guard.AFTER_STOCK,
    corrections=[rounded_division, by_a_number, common_arithmetic],
    values=divisor_is_not_zero,
)
record(
    aten.floor_divide.default,
    checks=[checks.real],
    corrections=[rounded_division],
    values=divisor_is_not_zero,
)
record(
    aten.remainder.Tensor,
    aten.remainder.Scalar,
    checks=[checks.real],
    corrections=[remainder],
    values=divisor_is_not_zero,
)
record(
    aten.fmod.Tensor,
    aten.fmod.Scalar,
    checks=[checks.real],
    corrections=[common_dtype],
    values=divisor_is_not_zero,
)
record(aten.add_.Tensor, updates_with=aten.add.Tensor)
record(aten.sub_.Tensor, updates_with=aten.sub.Tensor)
record(aten.mul_.Tensor, updates_with=aten.mul.Tensor)
record(aten.div_.Tensor, updates_with=aten.div.Tensor)
record(aten.lerp_.Scalar, updates_with=aten.lerp.Scalar)
record(aten.addcmul_.default, updates_with=aten.addcmul.default)
record(aten.addcdiv_.default, updates_with=aten.addcdiv.default)
