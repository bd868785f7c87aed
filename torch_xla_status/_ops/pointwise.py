"""Ops on each element. The pipeline itself mends a result whose dtype alone is wrong."""

from typing import Any

import torch
from torch import Tensor

from .._C import Layer, checks
from .records import Op, aten, record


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


record(aten.where.self, corrections=[where])
record(aten.xlogy.Tensor, aten.atan2.default, corrections=[mixed_floats])
record(aten.erf.default, aten.erfc.default, aten.erfinv.default, corrections=[of_integers])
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
