"""Fourier transforms."""

from typing import Any

import torch
from torch import Tensor

from .._lowerings import fourier
from .._lowerings.builder.emit import lower
from .._xla import xlac
from .._xla.targets import on_accelerator
from ._core.lowered import in_true_f32
from ._core.records import Op, aten, record

_REAL = (torch.float32, torch.float64)
_COMPLEX = (torch.complex64, torch.complex128)


def _transformed(input: Tensor, kind: int, dims: list[int], last: int, normalization: int) -> Any:
    has_transforms = not on_accelerator() or xlac.hardware() == "TPU"
    if not has_transforms or input.dtype not in (_REAL if kind == fourier.FROM_REAL else _COMPLEX):
        return None
    dtype = input.dtype.to_real() if kind == fourier.TO_REAL else input.dtype.to_complex()
    options = {"kind": kind, "dims": tuple(dims), "last": last, "normalization": normalization}
    return lower(fourier.fourier, [input], [dtype], **options)[0]


@in_true_f32
def complex_to_complex(op: Op, input: Tensor, dims: list[int], norm: int, forward: bool) -> Any:
    """XLA's own transform."""
    if not dims:
        return input.clone()
    kind = fourier.FORWARD if forward else fourier.INVERSE
    return _transformed(input, kind, dims, input.shape[dims[-1]], norm)


@in_true_f32
def real_to_complex(op: Op, input: Tensor, dims: list[int], norm: int, onesided: bool) -> Any:
    """XLA's own transform."""
    if not dims or input.dtype not in _REAL:
        return None
    if not onesided:
        return complex_to_complex(op, input.to(input.dtype.to_complex()), dims, norm, True)
    return _transformed(input, fourier.FROM_REAL, dims, input.shape[dims[-1]], norm)


@in_true_f32
def complex_to_real(op: Op, input: Tensor, dims: list[int], norm: int, length: int) -> Any:
    """XLA's own transform."""
    if not dims or not 0 < length < 2 * input.shape[dims[-1]]:
        return None
    return _transformed(input, fourier.TO_REAL, dims, length, norm)


record(aten._fft_c2c.default, lowering=complex_to_complex, name="fft")
record(aten._fft_r2c.default, lowering=real_to_complex, name="rfft")
record(aten._fft_c2r.default, lowering=complex_to_real, name="irfft")
