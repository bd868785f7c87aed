"""Slices, diagonals and padding."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from .registry import Op, corrects


def _before_the_beginning(size: int, start: int | None, end: int | None) -> bool:
    return min(start or 0, end or 0) < -size


@corrects("slice_copy.Tensor", "slice.Tensor")
def slice_(op: Op, input: Tensor, dim: int, start: Any, end: Any, step: int) -> Any:
    """Clamps a bound that lies before the beginning."""
    if not _before_the_beginning(input.shape[dim], start, end):
        return None
    return op(input, dim, *slice(start, end, step).indices(input.shape[dim]))


@corrects("slice_scatter")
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


@corrects("diagonal_copy", "diagonal")
def diagonal(op: Op, input: Tensor, offset: int, first: int, second: int) -> Any:
    """Moves the two dimensions last, the only place where stock reads them rightly."""
    if input.dim() == 2 or _are_last_two(input, first, second):
        return None
    return op(input.movedim((first, second), (-2, -1)), offset, -2, -1)


@corrects("diagonal_scatter")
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


@corrects(*(f"{mode}_pad{n}d" for mode in ("replication", "reflection") for n in (1, 2, 3)))
def negative_padding(op: Op, input: Tensor, padding: list[int]) -> Any:
    """Pads first and crops after, where padding is negative."""
    if min(padding) >= 0:
        return None
    padded = op(input, [max(edge, 0) for edge in padding])
    return torch.constant_pad_nd(padded, [min(edge, 0) for edge in padding])


@corrects("_chunk_cat")
def chunk_cat(op: Op, tensors: list[Tensor], dim: int, chunks: int) -> Any:
    """Uses PyTorch's decomposition."""
    return decomposition_table[torch.ops.aten._chunk_cat.default](tensors, dim, chunks)
