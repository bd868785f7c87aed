"""Arithmetic on two or three operands."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, checks
from .records import aten, record
from .values import Check, Checks, is_zero


def divisor_is_not_zero(outputs: Sequence[Tensor], _: Any, divisor: Any, *rest: Any) -> Checks:
    is_integer = not (outputs[0].is_floating_point() or outputs[0].is_complex())
    if is_integer and outputs[0].numel() and (torch.is_tensor(divisor) or divisor == 0):
        message = "expected a non-zero integer divisor, got {} (ZeroDivisionError)"
        yield Check(is_zero, (), [torch.as_tensor(divisor)], message)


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
