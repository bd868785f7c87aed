"""Sliding windows: unfold and fold."""

from typing import Any

import torch
from torch import Tensor

from .._lowerings.builder.emit import lower
from .._lowerings.image import windows
from .._lowerings.pooling.axes import Axis
from ._core.lowered import FLOATS, are_alike
from ._core.records import Op, aten, record

_IMAGE_DTYPES = (*FLOATS, torch.complex64, torch.complex128, torch.bool)


def _axis(dim: int, size: int, taps: int, stride: int, padding: int = 0, dilation: int = 1) -> Any:
    """Returns None unless there are windows."""
    room = size + 2 * padding - (taps - 1) * dilation - 1
    if min(size, taps, stride, dilation) < 1 or min(room, padding) < 0:
        return None
    return Axis(dim, size, room // stride + 1, taps, min(stride, room + taps), padding, dilation)


def unfold(op: Op, input: Tensor, dim: int, taps: int, stride: int) -> Any:
    """Strided slices, or a gather for long windows."""
    if input.dim() == 0:
        return input.reshape(1) if taps == 1 else None
    axis = _axis(dim % input.dim(), input.shape[dim], taps, stride)
    return axis and lower(windows.unfold, [input], [input.dtype], axis=axis)[0]


def unfold_backward(
    op: Op, grad: Tensor, sizes: list[int], dim: int, taps: int, stride: int
) -> Any:
    """A sum of padded slices, or a scatter for long windows."""
    if not sizes:
        return grad.reshape(()) if grad.numel() == 1 else None
    axis = _axis(dim % len(sizes), sizes[dim], taps, stride)
    if not axis or grad.shape != (*sizes[: axis.dim], axis.windows, *sizes[axis.dim + 1 :], taps):
        return None
    return lower(windows.unfold_backward, [grad], [grad.dtype], axis=axis)[0]


def _on_image(build: Any, input: Tensor, first: int, size: Any, options: Any) -> Any:
    kernel, dilation, padding, stride = options
    rows, columns = map(_axis, (first, first + 1), size, kernel, stride, padding, dilation)
    if not (rows and columns and are_alike(input, among=_IMAGE_DTYPES)):
        return None
    return lower(build, [input], [input.dtype], rows=rows, columns=columns)[0]


def image_to_columns(op: Op, image: Tensor, *options: list[int]) -> Any:
    """Unfolds one axis after the other."""
    return _on_image(windows.image_to_columns, image, image.dim() - 2, image.shape[-2:], options)


def columns_to_image(op: Op, columns: Tensor, size: list[int], *options: list[int]) -> Any:
    """Folds one axis after the other."""
    return _on_image(windows.columns_to_image, columns, columns.dim() - 1, size, options)


record(aten.unfold_copy.default, lowering=unfold)
record(aten.unfold_backward.default, lowering=unfold_backward)
record(aten.im2col.default, lowering=image_to_columns, wrappers=["unfold"])
record(aten.col2im.default, lowering=columns_to_image, wrappers=["fold"])
