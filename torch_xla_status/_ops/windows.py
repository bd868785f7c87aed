"""Sliding windows: unfold and fold."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._lowerings.image import windows
from .._lowerings.pooling.axes import Axis
from .._xla.emit import Builder
from ._core import Op, aten, record
from ._core.lowered import FLOATS, are_alike

_IMAGE_DTYPES = (*FLOATS, torch.complex64, torch.complex128, torch.bool)


def _axis(
    dim: int, size: int, taps: int, stride: int, padding: int = 0, dilation: int = 1
) -> Axis | None:
    """Returns None unless there are windows."""
    room = size + 2 * padding - (taps - 1) * dilation - 1
    if min(size, taps, stride, dilation) < 1 or min(room, padding) < 0:
        return None
    return Axis(dim, size, room // stride + 1, taps, min(stride, room + taps), padding, dilation)


def unfold(op: Op, input: Tensor, dimension: int, size: int, step: int) -> Tensor | None:
    """Slices, or a gather where very many windows overlap."""
    if input.dim() == 0:
        return input.reshape(1) if size == 1 else None
    axis = _axis(dimension % input.dim(), input.shape[dimension], size, step)
    return op.emit(windows.unfold, [input], input.dtype, axis=axis) if axis else None


def unfold_backward(
    op: Op, grad_in: Tensor, input_sizes: list[int], dim: int, size: int, step: int
) -> Tensor | None:
    """A sum of padded slices, or a scatter where very many windows overlap."""
    if not input_sizes:
        return grad_in.reshape(()) if grad_in.numel() == 1 else None
    axis = _axis(dim % len(input_sizes), input_sizes[dim], size, step)
    if not axis:
        return None
    if grad_in.shape != (
        *input_sizes[: axis.dim],
        axis.windows,
        *input_sizes[axis.dim + 1 :],
        size,
    ):
        return None
    return op.emit(windows.unfold_backward, [grad_in], grad_in.dtype, axis=axis)


def _on_image(
    op: Op, build: Builder, input: Tensor, dim: int, size: Sequence[int]
) -> Tensor | None:
    options = (op.arguments[name] for name in ("kernel_size", "stride", "padding", "dilation"))
    rows, columns = map(_axis, (dim, dim + 1), size, *options)
    if not (rows and columns and are_alike(input, among=_IMAGE_DTYPES)):
        return None
    return op.emit(build, [input], input.dtype, rows=rows, columns=columns)


def image_to_columns(op: Op, input: Tensor) -> Tensor | None:
    """Unfolds one axis after the other."""
    return _on_image(op, windows.image_to_columns, input, input.dim() - 2, input.shape[-2:])


def columns_to_image(op: Op, input: Tensor, output_size: list[int]) -> Tensor | None:
    """Folds one axis after the other."""
    return _on_image(op, windows.columns_to_image, input, input.dim() - 1, output_size)


record(aten.unfold_copy.default, lowering=unfold)
record(aten.unfold_backward.default, lowering=unfold_backward)
record(aten.im2col.default, lowering=image_to_columns, wrappers=["unfold"])
record(aten.col2im.default, lowering=columns_to_image, wrappers=["fold"])
