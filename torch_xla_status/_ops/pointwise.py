"""Ops on each element. The pipeline itself mends a result whose dtype alone is wrong."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, Layer, checks
from .records import Op, aten, record
from .values import Check, Checks, is_zero


def where(op: Op, condition: Tensor, left: Tensor, right: Tensor) -> Any:
    """Promotes the two branches."""
    dtype = torch.result_type(left, right)
    if left.dtype == right.dtype:
        return None
    return op(condition, left.to(condition.device, dtype), right.to(condition.device, dtype))


def mixed_floats(op: Op, left: Any, right: Any) -> Any:
    """Promotes operands of different dtypes."""
    if not (torch.is_tensor(left) and torch.is_tensor(right)) or left.dtype == right.dtype:
        return None
    dtype = torch.result_type(left, right)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return op(left.to(dtype), right.to(dtype))


def of_integers(op: Op, input: Tensor) -> Any:
    """Converts integers to the default floating-point dtype."""
    return None if input.is_floating_point() else op(input.to(torch.get_default_dtype()))


def clamp(op: Op, input: Tensor, *bounds: Tensor | None) -> Any:
    """Broadcasts and promotes the bounds."""
    given = [bound for bound in bounds if bound is not None]
    if all(b.dtype == input.dtype and b.shape in (input.shape, ()) for b in given):
        return None
    shape = torch.broadcast_shapes(input.shape, *(bound.shape for bound in given))
    dtype = input.dtype
    for bound in given:
        dtype = torch.promote_types(dtype, torch.result_type(input, bound))
    return op(
        *(t if t is None else t.to(input.device, dtype).expand(shape) for t in (input, *bounds))
    )


def divisor_is_not_zero(outputs: Sequence[Tensor], _: Any, divisor: Any, *rest: Any) -> Checks:
    is_integer = not (outputs[0].is_floating_point() or outputs[0].is_complex())
    if is_integer and outputs[0].numel() and (torch.is_tensor(divisor) or divisor == 0):
        message = "expected a non-zero integer divisor, got {} (ZeroDivisionError)"
        yield Check(is_zero, (), [torch.as_tensor(divisor)], message)


record(aten.where.self, corrections=[where])
record(aten.xlogy.Tensor, aten.atan2.default, corrections=[mixed_floats])
record(aten.erf.default, aten.erfc.default, aten.erfinv.default, corrections=[of_integers])
record(aten.clamp.default, checks=[checks.clamp])
record(aten.clamp.Tensor, checks=[checks.clamp], corrections=[clamp])
record(aten.clamp_min.Tensor, aten.clamp_max.Tensor, checks=[checks.real], corrections=[clamp])
record(
    aten.maximum.default,
    aten.minimum.default,
    aten.clamp_min.default,
    aten.clamp_max.default,
    aten.logit.default,
    aten.isneginf.default,
    aten.lt.Scalar,
    aten.lt.Tensor,
    aten.le.Scalar,
    aten.le.Tensor,
    aten.gt.Scalar,
    aten.gt.Tensor,
    aten.ge.Scalar,
    aten.ge.Tensor,
    checks=[checks.real],
)
record(
    aten.ceil.default,
    aten.floor.default,
    aten.round.default,
    aten.trunc.default,
    checks=[checks.real, checks.numeric],
)
record(aten.frac.default, checks=[checks.floating, checks.real])
record(aten.abs.default, checks=[checks.numeric])
record(aten.pow.Tensor_Scalar, checks=[checks.integer_power])
record(
    aten.__lshift__.Scalar,
    aten.__lshift__.Tensor,
    aten.__rshift__.Scalar,
    aten.__rshift__.Tensor,
    aten.bitwise_left_shift.Tensor,
    aten.bitwise_right_shift.Tensor,
    aten.bitwise_not.default,
    checks=[checks.bitwise],
)
record(aten.complex.out, checks=[checks.exact_out], layer=Layer.NONE)
record(
    aten.div.Tensor_mode,
    checks=[checks.rounded_division],
    guard=Guard.AFTER_STOCK,
    values=divisor_is_not_zero,
)
record(
    aten.floor_divide.default,
    aten.remainder.Tensor,
    aten.remainder.Scalar,
    aten.fmod.Tensor,
    aten.fmod.Scalar,
    checks=[checks.real],
    values=divisor_is_not_zero,
)
record(aten.add_.Tensor, updates_with=aten.add.Tensor)
record(aten.sub_.Tensor, updates_with=aten.sub.Tensor)
record(aten.mul_.Tensor, updates_with=aten.mul.Tensor)
record(aten.div_.Tensor, updates_with=aten.div.Tensor)
record(aten.lerp_.Scalar, updates_with=aten.lerp.Scalar)
record(aten.addcmul_.default, updates_with=aten.addcmul.default)
record(aten.addcdiv_.default, updates_with=aten.addcdiv.default)
