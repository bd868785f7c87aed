"""Normalization, embedding bags and interpolation."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from .registry import Op, corrects

aten = torch.ops.aten


@corrects("native_batch_norm_backward")
def batch_norm_backward(op: Op, *args: Any) -> Any:
    """Uses PyTorch's decomposition in eval mode."""
    training = args[7]
    return None if training else decomposition_table[aten.native_batch_norm_backward.default](*args)


@corrects("nll_loss_forward")
def unbatched_nll_loss(op: Op, input: Tensor, target: Tensor, *rest: Any) -> Any:
    """Gives a single sample a batch dimension."""
    if input.dim() > 1:
        return None
    loss, total_weight = op(input[None], target.reshape(1), *rest)
    return loss.reshape(()), total_weight


@corrects("nll_loss_backward")
def unbatched_nll_loss_backward(
    op: Op, grad: Tensor, input: Tensor, target: Tensor, weight: Any, mode: int, *rest: Any
) -> Any:
    """Gives a single sample a batch dimension."""
    if input.dim() > 1:
        return None
    grad = grad if mode else grad.reshape(1)
    return op(grad, input[None], target.reshape(1), weight, mode, *rest)[0]


@corrects("_embedding_bag_forward_only")
def embedding_bag_max(
    op: Op,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int,
) -> Any:
    """Keeps negative maxima in max mode."""
    if mode != 2 or scale_grad_by_freq or sparse or padding_idx != -1:
        return None  # Stock sends the other options to the CPU.
    starts = torch.zeros(len(indices) + 1, dtype=torch.int64, device=weight.device)
    starts.index_add_(0, offsets.long(), torch.ones_like(offsets, dtype=torch.int64))
    bag_of = starts[:-1].cumsum(0) - 1
    rows = weight[indices]
    floor = weight.new_full((len(offsets), weight.shape[1]), -torch.inf)
    maxima = floor.scatter_reduce(0, bag_of[:, None].expand_as(rows), rows, "amax")
    ends = torch.cat([offsets[1:], offsets.new_full([1], len(indices))])
    maxima = maxima.where((ends > offsets)[:, None], 0)
    unused = indices.new_zeros(0)  # Only the backward reads them, and this op has none.
    return maxima[: len(offsets) - include_last_offset], unused, unused.clone(), unused.clone()


def _scales_differ(input: Tensor, size: list[int], scales: tuple[float | None, ...]) -> bool:
    """Whether sampling by `scales` lands elsewhere than sampling by the ratio of the sizes."""
    return any(
        scale is not None and scale * old != new
        for old, new, scale in zip(input.shape[2:], size, scales, strict=True)
    )


@corrects("upsample_nearest2d")
def nearest(op: Op, input: Tensor, size: list[int], *scales: float | None) -> Any:
    """Samples by `scale_factor` when it does not give a whole size."""
    if not _scales_differ(input, size, scales):
        return None
    for dim, new, scale in zip((2, 3), size, scales, strict=True):
        # CPU's own kernel tells which element each position reads.
        line = torch.arange(input.shape[dim], dtype=torch.float32, device="cpu").view(1, 1, -1, 1)
        source = op(line, [new, 1], scale, None).flatten().long()
        input = input.index_select(dim, source.to(input.device))
    return input


@corrects("upsample_bilinear2d")
def bilinear(
    op: Op, input: Tensor, size: list[int], align_corners: bool, *scales: float | None
) -> Any:
    """Samples by `scale_factor` when it does not give a whole size, and blends in f32."""
    if not align_corners and _scales_differ(input, size, scales):
        decomposition = decomposition_table[aten.upsample_bilinear2d.default]
        return decomposition(input, size, align_corners, *scales)
    if input.dtype in (torch.bfloat16, torch.float16):
        return op(input.float(), size, align_corners, *scales).to(input.dtype)
    return None
