"""Clamps, and the larger or smaller of two tensors."""

import functools
import math
from typing import Any

import torch
import torch_xla
from torch import Tensor

from .._C import checks
from .._lowerings import extrema
from .._lowerings.builder.emit import elementwise
from .._xla.targets import is_for_the_cpu_device
from ._core.precision import common_dtype
from ._core.records import Op, aten, record


def _drops_nan(*operands: Any) -> bool:
    has_floats = any(torch.is_tensor(each) and each.is_floating_point() for each in operands)
    # SPMD on CPUs is a rehearsal for accelerators, and its users read the graph.
    return has_floats and is_for_the_cpu_device() and not torch_xla.runtime.is_spmd()


def _dtype_of(input: Tensor, *bounds: Any) -> torch.dtype:
    dtypes = (torch.result_type(input, bound) for bound in bounds if bound is not None)
    return functools.reduce(torch.promote_types, dtypes)


def relu(op: Op, input: Tensor) -> Any:
    """Keeps NaN on the CPU device."""
    return elementwise(extrema.relu, input.dtype, input) if _drops_nan(input) else None


def maximum(op: Op, left: Tensor, right: Any) -> Any:
    """Keeps NaN on the CPU device."""
    if not _drops_nan(left, right):
        return None
    return elementwise(extrema.maximum, _dtype_of(left, right), left, right)


def minimum(op: Op, left: Tensor, right: Any) -> Any:
    """Keeps NaN on the CPU device."""
    if not _drops_nan(left, right):
        return None
    return elementwise(extrema.minimum, _dtype_of(left, right), left, right)


def clamp(op: Op, input: Tensor, low: Any, high: Any) -> Any:
    """Keeps NaN on the CPU device."""
    if high is None:
        return maximum(op, input, low)
    if low is None:
        return minimum(op, input, high)
    if not _drops_nan(input, low, high):
        return None
    return elementwise(extrema.clamp, _dtype_of(input, low, high), input, low, high)


def on_one_side(op: Op, input: Tensor, *bounds: float | None) -> Any:
    """Leaves an infinity on the side without a bound."""
    if not input.is_floating_point() or (len(bounds) == 2 and None not in bounds):
        return None
    names = (parameter.name for parameter in op.overload._schema.arguments[1:])
    given = {name: bound for name, bound in zip(names, bounds, strict=True) if bound is not None}
    return input.clamp(given.get("min", -math.inf), given.get("max", math.inf))


def tensor_bounds(op: Op, input: Tensor, *bounds: Tensor | None) -> Any:
    """Broadcasts and promotes the bounds."""
    given = [bound for bound in bounds if bound is not None]
    shape = torch.broadcast_shapes(input.shape, *(bound.shape for bound in given))
    if (
        all(b.dtype == input.dtype and b.shape in (shape, ()) for b in given)
        and input.shape == shape
    ):
        return None
    dtype = _dtype_of(input, *bounds)
    return op(
        *(t if t is None else t.to(input.device, dtype).expand(shape) for t in (input, *bounds))
    )


record(aten.relu.default, checks=[checks.real], corrections=[relu])
record(aten.hardtanh.default, checks=[checks.real, checks.numeric], corrections=[clamp])
record(aten.maximum.default, checks=[checks.real], corrections=[maximum, common_dtype])
record(aten.minimum.default, checks=[checks.real], corrections=[minimum, common_dtype])
record(aten.clamp.default, checks=[checks.clamp], corrections=[clamp, on_one_side])
record(aten.clamp_min.default, checks=[checks.real], corrections=[maximum, on_one_side])
record(aten.clamp_max.default, checks=[checks.real], corrections=[minimum, on_one_side])
record(aten.clamp.Tensor, checks=[checks.clamp], corrections=[clamp, tensor_bounds])
record(aten.clamp_min.Tensor, checks=[checks.real], corrections=[maximum, tensor_bounds])
record(aten.clamp_max.Tensor, checks=[checks.real], corrections=[minimum, tensor_bounds])
