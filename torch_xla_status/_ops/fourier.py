"""Fourier transforms."""

import torch
from torch import Tensor

from .._lowerings import fourier
from ._core import CPUS, EXPORT, TPU, Layer, Op, aten, on, record
from ._core.lowered import in_steps

_REAL = (torch.float32, torch.float64)
_COMPLEX = (torch.complex64, torch.complex128)


def _transformed(
    op: Op, input: Tensor, kind: int, dims: list[int], last: int, normalization: int
) -> Tensor | None:
    if input.dtype not in (_REAL if kind == fourier.FROM_REAL else _COMPLEX):
        return None
    dtype = input.dtype.to_real() if kind == fourier.TO_REAL else input.dtype.to_complex()
    options = {"dims": tuple(dims), "last": last, "normalization": normalization}
    return op.emit(fourier.fourier, [input], dtype, kind=kind, **options)


def complex_to_complex(
    op: Op, input: Tensor, dim: list[int], normalization: int, forward: bool
) -> Tensor | None:
    """XLA's own transform."""
    if not dim:
        return input.clone()
    kind = fourier.FORWARD if forward else fourier.INVERSE
    return _transformed(op, input, kind, dim, input.shape[dim[-1]], normalization)


def real_to_complex(
    op: Op, input: Tensor, dim: list[int], normalization: int, onesided: bool
) -> Tensor | None:
    """XLA's own transform."""
    if not dim or input.dtype not in _REAL:
        return None
    if not onesided:
        return complex_to_complex(op, input.to(input.dtype.to_complex()), dim, normalization, True)
    return _transformed(op, input, fourier.FROM_REAL, dim, input.shape[dim[-1]], normalization)


def complex_to_real(
    op: Op, input: Tensor, dim: list[int], normalization: int, last_dim_size: int
) -> Tensor | None:
    """XLA's own transform."""
    if not dim or not 0 < last_dim_size < 2 * input.shape[dim[-1]]:
        return None
    return _transformed(op, input, fourier.TO_REAL, dim, last_dim_size, normalization)


def keeps_the_sizes(op: Op, input: Tensor) -> Tensor | None:
    """Keeps the gradient of a real transform from reading freed memory.

    PyTorch's fft_r2c_backward points at its gradient's sizes, calls new_zeros() on it, and then
    reads them. They belong to the tensor inside functionalization's wrapper, which that call
    replaces if the gradient was written to through a view. So that one is held to the pass's end.
    """
    if not input.is_complex():
        return None
    if torch._is_functional_tensor(input) and torch._C._current_graph_task_id() != -1:
        held = [torch._from_functional_tensor(input)]
        torch.autograd.Variable._execution_engine.queue_callback(held.clear)
    return op.stock()


record(aten.new_zeros.default, layer=Layer.ENTRY, corrections=[keeps_the_sizes])
WITH_FFT = CPUS | TPU | EXPORT
record(aten._fft_c2c.default, lowering=on(WITH_FFT, in_steps(complex_to_complex)), name="fft")
record(aten._fft_r2c.default, lowering=on(WITH_FFT, in_steps(real_to_complex)), name="rfft")
record(aten._fft_c2r.default, lowering=on(WITH_FFT, in_steps(complex_to_real)), name="irfft")
