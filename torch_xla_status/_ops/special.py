"""Elementary and special functions that stock sends to the CPU."""

from typing import Any

import torch
from torch import Tensor

from .._C import Layer
from .._lowerings import special
from .._lowerings.builder.emit import elementwise
from ._core.lowered import FLOATS, are_alike, decomposition, formula, in_true_f32, of_floats
from ._core.records import Op, aten, record

_HIGHEST_POLYGAMMA = 8  # The formula grows with the order.


def polygamma(op: Op, order: int, input: Tensor) -> Any:
    """A formula, up to the order 8."""
    is_low = order <= _HIGHEST_POLYGAMMA
    return formula(special.polygamma, order=order)(op, input) if is_low else None


def polygamma_(op: Op, input: Tensor, order: int) -> Any:
    """Works in place, which functionalization has no rule for."""
    return input.copy_(input.clone().polygamma(order)) if input.is_floating_point() else None


@in_true_f32
@of_floats
def round_decimals(op: Op, input: Tensor, decimals: int) -> Any:
    """Scales, rounds and scales back."""
    if abs(decimals) > 38:
        return None
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    scale = 10.0 ** abs(decimals)
    result = (wide / scale).round() * scale if decimals < 0 else (wide * scale).round() / scale
    return result.to(input.dtype)


def signbit(op: Op, input: Tensor) -> Any:
    """A look at the sign bit."""
    if input.dtype not in FLOATS:
        return None if input.is_complex() or input.dtype == torch.bool else input < 0
    return elementwise(special.copysign, input.dtype, 1, input) < 0


@in_true_f32
def complex_(op: Op, real: Tensor, imaginary: Tensor) -> Any:
    """A view of the stacked parts."""
    if not are_alike(real, imaginary, among=(torch.float32, torch.float64)):
        return None
    return torch.view_as_complex_copy(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


@in_true_f32
def conjugate(op: Op, input: Tensor) -> Any:
    """A view of the stacked parts."""
    if not input.is_complex():
        return None
    real, imaginary = torch.view_as_real_copy(input).unbind(-1)
    return complex_(op, real, -imaginary)


record(aten.copysign.Tensor, lowering=formula(special.copysign))
record(aten.fmax.default, lowering=formula(special.fmax))
record(aten.fmin.default, lowering=formula(special.fmin))
record(aten.hypot.default, lowering=formula(special.hypot))
record(aten.logaddexp.default, lowering=formula(special.logaddexp))
record(aten.logaddexp2.default, lowering=formula(special.logaddexp, base=2))
record(aten.exp2.default, lowering=formula(special.exp2))
record(aten.sinc.default, lowering=formula(special.sinc))
record(aten.lgamma.default, lowering=formula(special.lgamma))
record(aten.digamma.default, lowering=formula(special.polygamma, order=0))
record(aten.polygamma.default, lowering=polygamma)
record(aten.polygamma_.default, layer=Layer.ENTRY, corrections=[polygamma_])
record(aten.special_erfcx.default, lowering=formula(special.erfcx))
record(aten.special_log_ndtr.default, lowering=formula(special.log_ndtr))
record(aten.i0.default, lowering=formula(special.bessel_i, order=0, is_scaled=False))
record(aten.special_i0e.default, lowering=formula(special.bessel_i, order=0, is_scaled=True))
record(aten.special_i1.default, lowering=formula(special.bessel_i, order=1, is_scaled=False))
record(aten.special_i1e.default, lowering=formula(special.bessel_i, order=1, is_scaled=True))
record(aten.round.decimals, lowering=round_decimals)
record(aten.signbit.default, lowering=signbit)
record(aten.complex.default, lowering=complex_)
record(aten._conj_physical.default, lowering=conjugate)
record(
    aten.heaviside.default,
    aten.isposinf.default,
    aten.logit_backward.default,
    aten.special_entr.default,
    aten.special_xlog1py.default,
    lowering=decomposition,
)
