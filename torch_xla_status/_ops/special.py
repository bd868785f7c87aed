"""Elementary and special functions that stock sends to the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._lowerings import special
from .._xla.emit import Builder
from ._core import Layer, Op, aten, overloads, record
from ._core.lowered import FLOATS, are_alike, decomposition, in_steps, of_floats

_HIGHEST_POLYGAMMA = 8  # The formula grows with the order.


def _of_reals(
    op: Op, function: Builder, *operands: Tensor | float, **options: int
) -> Tensor | None:
    if op.dtype not in FLOATS or any(torch.as_tensor(each).is_complex() for each in operands):
        return None
    return op.elementwise(function, op.dtype, *operands, **options)


def formula(function: Builder, **options: int) -> Callable[[Op], Tensor | None]:
    """Returns the lowering of an op whose arguments are all operands."""

    def lowering(op: Op) -> Tensor | None:
        """A formula."""
        return _of_reals(op, function, *op.arguments.values(), **options)

    return lowering


def polygamma(op: Op, n: int, input: Tensor) -> Tensor | None:
    """A formula, up to the order 8."""
    return _of_reals(op, special.polygamma, input, order=n) if n <= _HIGHEST_POLYGAMMA else None


def polygamma_(input: Tensor, n: int) -> Tensor | None:
    """Works in place, which functionalization has no rule for."""
    return input.copy_(input.clone().polygamma(n)) if input.is_floating_point() else None


def round_decimals(input: Tensor, decimals: int) -> Tensor | None:
    """Scales, rounds and scales back."""
    if abs(decimals) > 38:
        return None
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    scale = 10.0 ** abs(decimals)
    result = (wide / scale).round() * scale if decimals < 0 else (wide * scale).round() / scale
    return result.to(input.dtype)


def signbit(op: Op, input: Tensor) -> Tensor | None:
    """A look at the sign bit."""
    if input.dtype not in FLOATS:
        return None if input.is_complex() or input.dtype == torch.bool else input < 0
    return op.elementwise(special.copysign, input.dtype, 1, input) < 0


def complex_(real: Tensor, imag: Tensor) -> Tensor | None:
    """A view of the stacked parts."""
    if not are_alike(real, imag, among=(torch.float32, torch.float64)):
        return None
    return torch.view_as_complex_copy(torch.stack(torch.broadcast_tensors(real, imag), -1))


def conjugate(input: Tensor) -> Tensor | None:
    """A view of the stacked parts."""
    if not input.is_complex():
        return None
    real, imaginary = torch.view_as_real_copy(input).unbind(-1)
    return complex_(real, -imaginary)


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
record(aten.round.decimals, lowering=in_steps(of_floats(round_decimals)))
record(aten.signbit.default, lowering=signbit)
record(aten.complex.default, lowering=in_steps(complex_))
record(aten._conj_physical.default, lowering=in_steps(conjugate))
record(
    *overloads("heaviside isposinf logit_backward special_entr special_xlog1py"),
    lowering=decomposition,
)
