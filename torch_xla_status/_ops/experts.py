"""The grouped matrix product of mixture-of-experts layers, on which stock crashes.

The groups' sizes are values, and a graph's shapes are fixed. So each group is cut into blocks of
the average size. However uneven the groups are, twice their number of blocks is enough.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ._core import Guard, aten, checks, record


class _Blocks(NamedTuple):
    groups: Tensor  # Of each block.
    rows: Tensor  # In each block. Padding has the index after the last row.

    def of(self, matrix: Tensor) -> Tensor:
        padded = torch.constant_pad_nd(matrix, [0, 0, 0, 1])
        return padded.index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)


def _blocks(ends: Tensor, length: int) -> _Blocks:
    count, ends = len(ends), ends.long().clamp(0, length)
    size = -(-length // count)
    starts = torch.cat([ends.new_zeros(1), ends[:-1]])
    needed = (ends - starts + size - 1) // size
    following = needed.cumsum(0)
    blocks = torch.arange(2 * count, device=ends.device)
    groups = (blocks[:, None] >= following[:-1]).sum(1)
    first_rows = starts[groups] + (blocks - (following - needed)[groups]) * size
    rows = first_rows[:, None] + torch.arange(size, device=ends.device)
    return _Blocks(groups, rows.masked_fill(rows >= ends[groups, None], length))


def _by_rows(left: Tensor, right: Tensor, ends: Tensor) -> Tensor:
    blocks = _blocks(ends, len(left))
    products = blocks.of(left).bmm(right.index_select(0, blocks.groups)).flatten(0, 1)
    result = products.new_zeros(len(left) + 1, right.shape[-1])
    return result.index_copy(0, blocks.rows.flatten(), products)[:-1]


def _by_terms(left: Tensor, right: Tensor, ends: Tensor) -> Tensor:
    blocks, wide = _blocks(ends, len(right)), torch.promote_types(left.dtype, torch.float32)
    products = blocks.of(left.T).mT.bmm(blocks.of(right)).to(wide)
    result = products.new_zeros(len(ends), *products.shape[1:])
    return result.index_add(0, blocks.groups, products).to(left.dtype)


def grouped_mm(input: Tensor, mat2: Tensor, offs: Tensor | None) -> Tensor:
    """Multiplies in the graph, whatever the sizes of the groups."""
    if offs is None:  # Both are batches of matrices.
        return input.bmm(mat2)
    if 0 in (input.numel(), mat2.numel(), len(offs)):
        groups = [len(offs)] if input.dim() == mat2.dim() else []
        return input.new_zeros(*groups, input.shape[-2], mat2.shape[-1])
    ends = offs.to(input.device)
    if input.dim() == mat2.dim():
        return _by_terms(input, mat2, ends)
    if input.dim() == 2:
        return _by_rows(input, mat2, ends)
    return _by_rows(mat2.T, input.mT, ends).T


# Its meta kernel asks for CUDA's dtypes and strides.
record(
    aten._grouped_mm.default, checks=[checks.grouped_mm], guard=Guard.OFF, corrections=[grouped_mm]
)
