"""Packed sequences."""

import torch
from torch import Tensor

from ._core import Layer, Op, aten, record


def pack(op: Op, input: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    """Gathers the right steps, and leaves `batch_sizes` a plain CPU tensor."""
    steps = input.transpose(0, 1) if batch_first else input
    # CPU packs the positions, and so checks the lengths.
    grid = torch.arange(steps.shape[0] * steps.shape[1], device="cpu").view(steps.shape[:2])
    positions, batch_sizes = op(input=grid, lengths=lengths.cpu(), batch_first=False)
    return steps.flatten(0, 1).index_select(0, positions.to(input.device)), batch_sizes


record(aten._pack_padded_sequence.default, layer=Layer.ENTRY, corrections=[pack])
