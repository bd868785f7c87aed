"""Packed sequences."""

from typing import Any

import torch
from torch import Tensor

from .._C import Layer
from ._core.records import Op, aten, record


def pack(op: Op, input: Tensor, lengths: Tensor, batch_first: bool) -> Any:
    """Gathers the right steps, and leaves `batch_sizes` a plain CPU tensor."""
    steps = input.transpose(0, 1) if batch_first else input
    # CPU packs the positions, and so checks the lengths.
    grid = torch.arange(steps.shape[0] * steps.shape[1], device="cpu").view(steps.shape[:2])
    positions, batch_sizes = op(grid, lengths.cpu(), False)
    return steps.flatten(0, 1).index_select(0, positions.to(input.device)), batch_sizes


record(aten._pack_padded_sequence.default, layer=Layer.ENTRY, corrections=[pack])
