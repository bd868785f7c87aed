"""The grouped matrix product of mixture-of-experts layers, on which stock crashes.

The groups' sizes are values, and a graph's shapes are fixed. So each group is cut into blocks of
the average size. Their first blocks make one batch. However uneven the groups are, the other
blocks fit in a second batch of that size.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._xla.targets import Compiler
from ._core import Guard, aten, checks, record
from ._core.precision import NARROW


class _Blocks(NamedTuple):
    # The rows in each block. Padding has the index after the last row.
    first: Tensor
    later: Tensor
    groups: Tensor  # Of each later block.


def _blocks(ends: Tensor, length: int) -> _Blocks:
    count, ends = len(ends), ends.long().clamp(0, length)
    size = -(-length // count)
    starts = torch.cat([ends.new_zeros(1), ends[:-1]])
    needed = (ends - starts - 1).clamp(min=0).int() // size
    following = needed.cumsum(0, dtype=torch.int32)
    blocks = torch.arange(count, device=ends.device)
    groups = (blocks[:, None] >= following[:-1]).sum(1)
    later_starts = starts[groups] + (blocks - (following - needed)[groups] + 1) * size

    def rows(starts: Tensor, ends: Tensor) -> Tensor:
        positions = starts[:, None] + torch.arange(size, device=ends.device)
        return positions.masked_fill(positions >= ends[:, None], length)

    return _Blocks(rows(starts, ends), rows(later_starts, ends[groups]), groups)


def _batch(matrix: Tensor, rows: Tensor) -> Tensor:
    padded = torch.constant_pad_nd(matrix, [0, 0, 0, 1])
    return padded.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _by_rows(left: Tensor, right: Tensor, ends: Tensor) -> Tensor:
    first, later, groups = _blocks(ends, len(left))
    result = left.new_zeros(len(left) + 1, right.shape[-1])
    for rows, weights in (first, right), (later, right.index_select(0, groups)):
        result = result.index_copy(0, rows.flatten(), _batch(left, rows).bmm(weights).flatten(0, 1))
    return result[:-1]


def _by_terms(compiler: Compiler, left: Tensor, right: Tensor, ends: Tensor) -> Tensor:
    *batches, groups = _blocks(ends, len(right))
    first, later = (_batch(left.T, rows).mT.bmm(_batch(right, rows)) for rows in batches)
    if left.dtype not in NARROW:
        return first.index_add(0, groups, later)
    if not compiler.is_accelerator:
        return first.float().index_add(0, groups, later.float()).to(left.dtype)
    # A one-hot product adds in f32 and stores no wider copy. Its zeros would spread an infinity.
    members = torch.arange(len(groups), device=groups.device)[:, None] == groups
    is_finite = later.isfinite()
    sums = members.to(left.dtype) @ later.masked_fill(~is_finite, 0).flatten(1)
    return (first + sums.view(first.shape)).index_add(0, groups, later.masked_fill(is_finite, 0))


def grouped_mm(compiler: Compiler, input: Tensor, mat2: Tensor, offs: Tensor | None) -> Tensor:
    """Multiplies in the graph, whatever the sizes of the groups."""
    if offs is None:  # Both are batches of matrices.
        return input.bmm(mat2)
    if 0 in (input.numel(), mat2.numel(), len(offs)):
        groups = [len(offs)] if input.dim() == mat2.dim() else []
        return input.new_zeros(*groups, input.shape[-2], mat2.shape[-1])
    ends = offs.to(input.device)
    if input.dim() == mat2.dim():
        return _by_terms(compiler, input, mat2, ends)
    if input.dim() == 2:
        return _by_rows(input, mat2, ends)
    return _by_rows(mat2.T, input.mT, ends).T


# Its meta kernel asks for CUDA's dtypes and strides.
record(
    aten._grouped_mm.default, checks=[checks.grouped_mm], guard=Guard.OFF, corrections=[grouped_mm]
)
