"""Views, padding, and other ops that only rearrange elements."""

from typing import Any

import torch
from torch import Tensor

from .._C import Guard, Layer, checks, methods
from .._lowerings.builder import hlo
from .._lowerings.builder.emit import lower
from .._lowerings.image import windows
from ._core.degenerate import along_a_scalar, of_nothing
from ._core.lowered import decomposition, of_floats
from ._core.records import Op, aten, record


def _before_the_beginning(size: int, start: int | None, end: int | None) -> bool:
    return min(start or 0, end or 0) < -size


def slice_(op: Op, input: Tensor, dim: int, start: Any, end: Any, step: int) -> Any:
    """Clamps a bound that lies before the beginning."""
    if not _before_the_beginning(input.shape[dim], start, end):
        return None
    return op(input, dim, *slice(start, end, step).indices(input.shape[dim]))


def slice_scatter(
    op: Op, input: Tensor, src: Tensor, dim: int, start: Any, end: Any, step: int
) -> Any:
    """Clamps a bound that lies before the beginning, and handles an empty slice."""
    if src.numel() == 0:
        return input.clone()
    if not _before_the_beginning(input.shape[dim], start, end):
        return None
    return op(input, src, dim, *slice(start, end, step).indices(input.shape[dim]))


def _are_last_two(input: Tensor, first: int, second: int) -> bool:
    rank = input.dim()
    return (first % rank, second % rank) == (rank - 2, rank - 1)


def diagonal(op: Op, input: Tensor, offset: int, first: int, second: int) -> Any:
    """Moves the two dimensions last, the only place where stock reads them rightly."""
    if input.dim() == 2 or _are_last_two(input, first, second):
        return None
    return op(input.movedim((first, second), (-2, -1)), offset, -2, -1)


def diagonal_scatter(
    op: Op, input: Tensor, src: Tensor, offset: int, first: int, second: int
) -> Any:
    """Moves the two dimensions last, and handles an empty diagonal."""
    if src.numel() == 0:
        return input.clone()
    if _are_last_two(input, first, second):
        return None
    moved = op(input.movedim((first, second), (-2, -1)), src, offset, -2, -1)
    return moved.movedim((-2, -1), (first, second))


def negative_padding(op: Op, input: Tensor, padding: list[int]) -> Any:
    """Pads first and crops after, where padding is negative."""
    if min(padding) >= 0:
        return None
    padded = op(input, [max(edge, 0) for edge in padding])
    return torch.constant_pad_nd(padded, [min(edge, 0) for edge in padding])


@of_floats
def replication_pad_backward(op: Op, grad: Tensor, input: Tensor, padding: list[int]) -> Any:
    """Sums of the borders, where padding is negative."""
    if min(padding) >= 0:
        return None
    pairs = zip(padding[::2], padding[1::2], strict=True)
    edges = tuple((input.dim() - 1 - i, *pair) for i, pair in enumerate(pairs))
    return lower(windows.replication_pad_backward, [grad], [grad.dtype], edges=edges)[0]


def pad_nothing(op: Op, input: Tensor, padding: list[int], value: Any) -> Any:
    """Fills the result where `input` is empty."""
    if input.numel() > 0:
        return None
    sizes = list(input.shape)
    for position, edge in enumerate(padding):
        sizes[-1 - position // 2] += edge
    return input.new_full(sizes, value)


def convert_source(op: Op, input: Tensor, src: Tensor, *rest: Any) -> Any:
    """Converts `src` to the dtype of `input`."""
    return None if src.dtype == input.dtype else op(input, src.to(input.dtype), *rest)


def as_pairs(op: Op, input: Tensor) -> Any:
    """Gives the result its last dimension."""
    return lower(hlo.as_pairs, [input], [input.dtype.to_real()])[0]


def chunk_cat(op: Op, tensors: list[Tensor], dim: int, chunks: int) -> Any:
    """Uses PyTorch's decomposition."""
    return op.decomposed(tensors, dim, chunks)


def repeat_no_times(op: Op, input: Tensor, repeats: list[int]) -> Any:
    """Handles a repeat count of 0."""
    if 0 not in repeats:
        return None
    sizes = [1] * (len(repeats) - input.dim()) + list(input.shape)
    return input.new_zeros([size * times for size, times in zip(sizes, repeats, strict=True)])


def from_the_views_start(
    op: Op, input: Tensor, size: list[int], stride: list[int], offset: int | None
) -> Any:
    """Starts where a slice starts, and not where the tensor that it was cut from does."""
    if offset is not None:
        return None
    base = input._base
    if base is not None and (base.dtype, base.requires_grad) == (input.dtype, input.requires_grad):
        # An xla view always claims an offset of 0, so the true one is found on a meta tensor.
        on_meta = input._view_func_unsafe(torch.empty(base.shape, dtype=base.dtype, device="meta"))
        if on_meta.is_contiguous() and on_meta.storage_offset():
            return op(base, size, stride, on_meta.storage_offset())
    return op.stock()[0]


def scatter_with_strides(
    op: Op, input: Tensor, src: Tensor, size: list[int], stride: list[int], offset: int | None
) -> Any:
    """Follows strides that leave gaps or reorder the dimensions."""
    if torch.empty_strided(size, stride, device="meta").is_contiguous():
        return None
    positions = torch.full((), offset or 0, device=input.device)
    for length, step in zip(size, stride, strict=True):
        positions = positions[..., None] + torch.arange(length, device=input.device) * step
    return input.flatten().index_put([positions.flatten()], src.flatten()).view(input.shape)


record(aten.roll.default, method=methods.roll)
record(aten.roll.out, layer=Layer.FUNCTIONAL, method=methods.out_overload)
record(aten.view.default, layer=Layer.FUNCTIONAL, checks=[checks.view])
record(aten.view_copy.default, checks=[checks.view], guard=Guard.OFF)
# These reach beyond their input, into a storage that a stand-in does not have.
record(
    aten.as_strided.default,
    layer=Layer.ENTRY,
    checks=[checks.as_strided],
    corrections=[from_the_views_start],
)
record(
    aten.as_strided_copy.default,
    layer=Layer.ENTRY,
    checks=[checks.as_strided],
    method=methods.as_strided_copy,
)
record(aten.as_strided_.default, layer=Layer.NONE)
record(
    aten.as_strided_scatter.default,
    checks=[checks.as_strided_scatter],
    corrections=[convert_source, scatter_with_strides],
)
record(aten.slice.Tensor, aten.slice_copy.Tensor, corrections=[slice_])
record(
    aten.slice_scatter.default,
    checks=[checks.slice_scatter],
    corrections=[convert_source, slice_scatter],
)
record(aten.diagonal.default, corrections=[diagonal])
record(aten.diagonal_copy.default, corrections=[of_nothing, diagonal])
record(aten.diagonal_scatter.default, corrections=[diagonal_scatter])
record(
    aten.reflection_pad1d.default,
    aten.reflection_pad2d.default,
    aten.reflection_pad3d.default,
    aten.replication_pad1d.default,
    aten.replication_pad2d.default,
    aten.replication_pad3d.default,
    corrections=[negative_padding],
)
record(
    aten.replication_pad1d_backward.default,
    aten.replication_pad2d_backward.default,
    aten.replication_pad3d_backward.default,
    lowering=replication_pad_backward,
)
record(aten.channel_shuffle.default, lowering=decomposition)
record(
    aten.pixel_shuffle.default,
    aten.pixel_unshuffle.default,
    corrections=[of_nothing],
)
record(aten.squeeze_copy.dim, aten.squeeze_copy.dims, corrections=[along_a_scalar])
record(aten.repeat.default, corrections=[of_nothing, repeat_no_times])
record(aten.flip.default, guard=Guard.AFTER_STOCK, corrections=[along_a_scalar])
record(
    aten.cat.default,
    aten.stack.default,
    aten.expand_copy.default,
    guard=Guard.AFTER_STOCK,
)
record(aten._chunk_cat.default, corrections=[chunk_cat])
record(aten.constant_pad_nd.default, corrections=[pad_nothing])
record(aten.view_as_real_copy.default, corrections=[as_pairs])
