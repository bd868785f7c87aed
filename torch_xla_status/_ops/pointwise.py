"""Ops on each element. The pipeline itself mends a result whose dtype alone is wrong."""

import torch
from torch import Tensor

from .._lowerings.builder import hlo
from .._lowerings.logarithm import logarithm as exact_logarithm
from ._core import CPUS, DEVICES, Layer, Op, Scalar, aten, checks, on, overloads, record
from ._core.precision import in_f32


def where(op: Op, condition: Tensor, input: Tensor, other: Tensor) -> Tensor | None:
    """Promotes the two branches."""
    dtype = torch.result_type(input, other)
    if input.dtype == other.dtype:
        return None
    return op(input=input.to(condition.device, dtype), other=other.to(condition.device, dtype))


def mixed_floats(op: Op, input: Tensor | Scalar, other: Tensor | Scalar) -> Tensor | None:
    """Promotes operands of different dtypes."""
    if not (torch.is_tensor(input) and torch.is_tensor(other)) or input.dtype == other.dtype:
        return None
    dtype = torch.result_type(input, other)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return op(input=input.to(dtype), other=other.to(dtype))


def of_integers(op: Op, input: Tensor) -> Tensor | None:
    """Converts integers to the default floating-point dtype."""
    return None if input.is_floating_point() else op(input=input.to(torch.get_default_dtype()))


def logit(input: Tensor, eps: float | None) -> Tensor | None:
    """Clamps an input outside 0 to 1 too."""
    if eps is None or eps < 0:
        return None
    inside = input.masked_fill(input > 1 - eps, 1 - eps).masked_fill(input < eps, eps)
    return (inside / (1 - inside)).log()


def logarithm(op: Op, input: Tensor) -> Tensor | None:
    """Gives a whole number for a power of the base, and all the digits of f64."""
    if input.is_complex():
        return None
    dtype = input.dtype if input.is_floating_point() else torch.get_default_dtype()
    base = 2 if op.overload is aten.log2.default else 10
    return op.elementwise(exact_logarithm, dtype, input, base=base)


def magnitude(op: Op, input: Tensor) -> Tensor | None:
    """Is real for complex numbers."""
    return op.emit(hlo.absolute, [input], input.dtype.to_real()) if input.is_complex() else None


def unsigned_zero(op: Op, input: Tensor) -> Tensor | None:
    """Gives 0.0 for -0.0."""
    return op.stock().masked_fill(input == 0, 0) if input.is_floating_point() else None


def on_both_parts(op: Op, input: Tensor) -> Tensor | None:
    """Treats the real and the imaginary part of a complex number apart."""
    if not input.is_complex():
        return None
    return torch.view_as_complex_copy(op(input=torch.view_as_real_copy(input)))


record(aten.where.self, corrections=[where])
record(aten.xlogy.Tensor, aten.atan2.default, corrections=[mixed_floats])
record(aten.erf.default, aten.erfc.default, aten.erfinv.default, corrections=[of_integers])
record(aten.logit.default, checks=[checks.real], corrections=[of_integers, in_f32, logit])
record(aten.log2.default, aten.log10.default, corrections=[on(DEVICES, logarithm)])
record(*overloads("sign sgn"), corrections=[on(CPUS, unsigned_zero)])
record(aten.nan_to_num.default, corrections=[on_both_parts])
record(*overloads("ceil floor round trunc"), checks=[checks.real, checks.numeric])
record(aten.frac.default, checks=[checks.floating, checks.real])
record(aten.abs.default, checks=[checks.numeric], corrections=[magnitude])
record(aten.bitwise_not.default, checks=[checks.bitwise])
record(aten.complex.out, checks=[checks.exact_out], layer=Layer.NONE)
