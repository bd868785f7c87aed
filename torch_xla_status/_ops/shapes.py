"""Views, padding, and other ops that only rearrange elements."""

import torch
from torch import Tensor

from .._lowerings.builder import hlo
from .._lowerings.image import windows
from ._core import Guard, Layer, Op, Scalar, aten, checks, methods, overloads, record
from ._core.degenerate import along_a_scalar, on_cpu_if_empty
from ._core.lowered import decomposition, of_floats


def slice_(
    op: Op, input: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Tensor | None:
    """Clamps a bound that lies before the beginning."""
    if min(start or 0, end or 0) >= -input.shape[dim]:
        return None
    start, end, _ = slice(start, end, step).indices(input.shape[dim])
    return op(start=start, end=end)


def write_nothing(input: Tensor, src: Tensor) -> Tensor | None:
    """Handles an empty `src`."""
    return input.clone() if src.numel() == 0 else None


def _are_last_two(input: Tensor, first: int, second: int) -> bool:
    rank = input.dim()
    return (first % rank, second % rank) == (rank - 2, rank - 1)


def diagonal(op: Op, input: Tensor, dim1: int, dim2: int) -> Tensor | None:
    """Moves the two dimensions last, the only place where stock reads them rightly."""
    if input.dim() == 2 or _are_last_two(input, dim1, dim2):
        return None
    return op(input=input.movedim((dim1, dim2), (-2, -1)), dim1=-2, dim2=-1)


def diagonal_scatter(op: Op, input: Tensor, dim1: int, dim2: int) -> Tensor | None:
    """Moves the two dimensions last."""
    if _are_last_two(input, dim1, dim2):
        return None
    moved = op(input=input.movedim((dim1, dim2), (-2, -1)), dim1=-2, dim2=-1)
    return moved.movedim((-2, -1), (dim1, dim2))


def negative_padding(op: Op, padding: list[int]) -> Tensor | None:
    """Pads first and crops after, where padding is negative."""
    if min(padding) >= 0:
        return None
    padded = op(padding=[max(edge, 0) for edge in padding])
    return torch.constant_pad_nd(padded, [min(edge, 0) for edge in padding])


def replication_pad_backward(op: Op, grad_output: Tensor, padding: list[int]) -> Tensor | None:
    """Sums of the borders, where padding is negative."""
    if min(padding) >= 0:
        return None
    pairs = zip(padding[::2], padding[1::2], strict=True)
    edges = tuple((grad_output.dim() - 1 - i, *pair) for i, pair in enumerate(pairs))
    return op.emit(windows.replication_pad_backward, [grad_output], grad_output.dtype, edges=edges)


def pad_nothing(input: Tensor, pad: list[int], value: Scalar) -> Tensor | None:
    """Fills the result where `input` is empty."""
    if input.numel() > 0:
        return None
    sizes = list(input.shape)
    for position, edge in enumerate(pad):
        sizes[-1 - position // 2] += edge
    return input.new_full(sizes, value)


def convert_source(op: Op, input: Tensor, src: Tensor) -> Tensor | None:
    """Converts `src` to the dtype of `input`."""
    return None if src.dtype == input.dtype else op(src=src.to(input.dtype))


def as_pairs(op: Op, input: Tensor) -> Tensor:
    """Gives the result its last dimension."""
    return op.emit(hlo.as_pairs, [input], input.dtype.to_real())


def chunk_cat(op: Op) -> Tensor:
    """Uses PyTorch's decomposition."""
    return op.decomposed()


def repeat_no_times(input: Tensor, repeats: list[int]) -> Tensor | None:
    """Handles a repeat count of 0."""
    if 0 not in repeats:
        return None
    sizes = [1] * (len(repeats) - input.dim()) + list(input.shape)
    return input.new_zeros([size * times for size, times in zip(sizes, repeats, strict=True)])


def from_the_views_start(op: Op, input: Tensor, storage_offset: int | None) -> Tensor | None:
    """Starts where a slice starts, and not where the tensor that it was cut from does."""
    if storage_offset is not None:
        return None
    base = input._base
    if base is not None and (base.dtype, base.requires_grad) == (input.dtype, input.requires_grad):
        # An xla view always claims an offset of 0, so the true one is found on a meta tensor.
        on_meta = input._view_func_unsafe(torch.empty(base.shape, dtype=base.dtype, device="meta"))
        if on_meta.is_contiguous() and on_meta.storage_offset():
            return op(input=base, storage_offset=on_meta.storage_offset())
    return op.stock()


def scatter_with_strides(
    input: Tensor, src: Tensor, size: list[int], stride: list[int], storage_offset: int | None
) -> Tensor | None:
    """Follows strides that leave gaps or reorder the dimensions."""
    if torch.empty_strided(size, stride, device="meta").is_contiguous():
        return None
    positions = torch.full((), storage_offset or 0, device=input.device)
    for length, step in zip(size, stride, strict=True):
        positions = positions[..., None] + torch.arange(length, device=input.device) * step
    return input.flatten().index_put([positions.flatten()], src.flatten()).view(input.shape)


record(aten.view.default, layer=Layer.FUNCTIONAL, checks=[checks.view])
record(aten.view_copy.default, checks=[checks.view], guard=Guard.OFF)
record(aten.reshape.default, aten.flatten.using_ints, layer=Layer.ENTRY, method=methods.reshape)
record(*overloads("expand unfold"), layer=Layer.FUNCTIONAL, method=methods.overlapping_view)
record(
    *overloads("squeeze squeeze_", "default dim dims"),
    layer=Layer.FUNCTIONAL,
    method=methods.squeeze,
)
# These reach beyond their input, into a storage that a stand-in does not have.
STRIDED = {"layer": Layer.ENTRY, "checks": [checks.as_strided]}
record(aten.as_strided.default, corrections=[from_the_views_start], **STRIDED)
record(aten.as_strided_copy.default, method=methods.as_strided_copy, **STRIDED)
record(aten.as_strided_.default, layer=Layer.NONE)
record(
    aten.as_strided_scatter.default,
    checks=[checks.as_strided_scatter],
    corrections=[convert_source, scatter_with_strides],
)
record(aten.slice.Tensor, corrections=[slice_])
record(aten.slice_copy.Tensor, corrections=[slice_], when_changing=methods.slice_at)
record(aten.select_copy.int, when_changing=methods.select_at)
record(
    aten.slice_scatter.default,
    checks=[checks.slice_scatter],
    corrections=[convert_source, write_nothing, slice_],
    when_changing=methods.slice_scatter_at,
)
record(aten.diagonal.default, corrections=[diagonal])
record(aten.diagonal_copy.default, corrections=[on_cpu_if_empty, diagonal])
record(aten.diagonal_scatter.default, corrections=[convert_source, write_nothing, diagonal_scatter])
record(
    aten.select_scatter.default,
    corrections=[convert_source],
    when_changing=methods.select_scatter_at,
)
record(
    *overloads("reflection_pad1d reflection_pad2d reflection_pad3d"),
    *overloads("replication_pad1d replication_pad2d replication_pad3d"),
    corrections=[negative_padding],
)
record(
    *overloads("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward"),
    lowering=of_floats(replication_pad_backward),
)
record(aten.channel_shuffle.default, lowering=decomposition)
record(aten.pixel_shuffle.default, aten.pixel_unshuffle.default, corrections=[on_cpu_if_empty])
record(aten.squeeze_copy.dim, aten.squeeze_copy.dims, corrections=[along_a_scalar])
record(aten.repeat.default, corrections=[on_cpu_if_empty, repeat_no_times])
record(aten.flip.default, guard=Guard.AFTER_STOCK, corrections=[along_a_scalar])
record(aten.cat.default, guard=Guard.AFTER_STOCK, when_changing=methods.growing_cat)
record(*overloads("stack expand_copy"), guard=Guard.AFTER_STOCK)
record(aten._chunk_cat.default, corrections=[chunk_cat])
record(aten.constant_pad_nd.default, corrections=[pad_nothing])
record(aten.view_as_real_copy.default, corrections=[as_pairs])
