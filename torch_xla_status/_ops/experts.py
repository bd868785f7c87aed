"""The grouped matrix product of mixture-of-experts layers, on which stock crashes.

The groups' sizes are values, and a graph's shapes are fixed. So each group is cut into blocks of
the average size. However uneven the groups are, twice their number of blocks is enough.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._C import Guard, checks
from ._core.records import Op, aten, record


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


def grouped_mm(op: Op, left: Tensor, right: Tensor, ends: Tensor, *rest: Any) -> Any:
    """Multiplies in the graph, whatever the sizes of the groups."""
    if left.dim() == right.dim() == 3:
        return left.bmm(right)
    if 0 in (left.numel(), right.numel(), len(ends)):
        groups = [len(ends)] if left.dim() == right.dim() else []
        return left.new_zeros(*groups, left.shape[-2], right.shape[-1])
    ends = ends.to(left.device)
    if left.dim() == right.dim():
        return _by_terms(left, right, ends)
    if left.dim() == 2:
        return _by_rows(left, right, ends)
    return _by_rows(right.T, left.mT, ends).T


# Its meta kernel asks for CUDA's dtypes and strides.
record(
    aten._grouped_mm.default, checks=[checks.grouped_mm], guard=Guard.OFF, corrections=[grouped_mm]
)
