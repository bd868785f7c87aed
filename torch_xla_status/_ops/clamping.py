"""Clamps, and the larger or smaller of two tensors."""

import functools
import math

import torch
from torch import Tensor

from .._lowerings import extrema
from .._xla.emit import Builder
from ._core import CPUS, Op, aten, checks, on, overloads, record
from ._core.precision import common_dtype

Bound = Tensor | float | None


def _dtype_of(input: Tensor, *bounds: Bound) -> torch.dtype:
    dtypes = (torch.result_type(input, bound) for bound in bounds if bound is not None)
    return functools.reduce(torch.promote_types, dtypes)


def _keeping_nan(op: Op, formula: Builder, input: Tensor, *bounds: Tensor | float) -> Tensor | None:
    if not any(tensor.is_floating_point() for tensor in op.tensors):
        return None
    return op.elementwise(formula, _dtype_of(input, *bounds), input, *bounds)


def relu(op: Op, input: Tensor) -> Tensor | None:
    """Keeps NaN."""
    return op.elementwise(extrema.relu, input.dtype, input) if input.is_floating_point() else None


def extremum(op: Op, input: Tensor, other: Tensor | float) -> Tensor | None:
    """Keeps NaN."""
    formula = extrema.maximum if op.overload is aten.maximum.default else extrema.minimum
    return _keeping_nan(op, formula, input, other)


def hardtanh(op: Op, input: Tensor, min_val: float, max_val: float) -> Tensor | None:
    """Keeps NaN."""
    return _keeping_nan(op, extrema.clamp, input, min_val, max_val)


def clamp(op: Op, input: Tensor, min: Bound = None, max: Bound = None) -> Tensor | None:
    """Keeps NaN."""
    formula = extrema.minimum if min is None else extrema.maximum if max is None else extrema.clamp
    return _keeping_nan(op, formula, input, *(bound for bound in (min, max) if bound is not None))


def on_one_side(input: Tensor, min: float | None = None, max: float | None = None) -> Tensor | None:
    """Leaves an infinity on the side without a bound."""
    if not input.is_floating_point() or None not in (min, max):
        return None
    return input.clamp(-math.inf if min is None else min, math.inf if max is None else max)


def tensor_bounds(op: Op, input: Tensor) -> Tensor | None:
    """Broadcasts and promotes the bounds."""
    bounds = op.tensors[1:]
    shape = torch.broadcast_shapes(input.shape, *(bound.shape for bound in bounds))
    are_plain = all(bound.dtype == input.dtype and bound.shape in (shape, ()) for bound in bounds)
    if are_plain and input.shape == shape:
        return None
    dtype = _dtype_of(input, *bounds)
    return op.mapped(lambda tensor: tensor.to(input.device, dtype).expand(shape))


record(aten.relu.default, checks=[checks.real], corrections=[on(CPUS, relu)])
record(
    aten.hardtanh.default, checks=[checks.real, checks.numeric], corrections=[on(CPUS, hardtanh)]
)
PAIRWISE = overloads("maximum minimum")
record(*PAIRWISE, checks=[checks.real], corrections=[on(CPUS, extremum), common_dtype])
BY_NUMBERS, BY_TENSORS = [on(CPUS, clamp), on_one_side], [on(CPUS, clamp), tensor_bounds]
record(aten.clamp.default, checks=[checks.clamp], corrections=BY_NUMBERS)
record(aten.clamp_min.default, aten.clamp_max.default, checks=[checks.real], corrections=BY_NUMBERS)
record(aten.clamp.Tensor, checks=[checks.clamp], corrections=BY_TENSORS)
record(aten.clamp_min.Tensor, aten.clamp_max.Tensor, checks=[checks.real], corrections=BY_TENSORS)
