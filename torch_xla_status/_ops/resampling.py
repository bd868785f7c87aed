"""Interpolation."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from .._C import checks
from .records import Op, aten, record


def _scales_differ(input: Tensor, size: list[int], scales: tuple[float | None, ...]) -> bool:
    """Whether sampling by `scales` lands elsewhere than sampling by the ratio of the sizes."""
    return any(
        scale is not None and scale * old != new
        for old, new, scale in zip(input.shape[2:], size, scales, strict=True)
    )


def nearest(op: Op, input: Tensor, size: list[int], *scales: float | None) -> Any:
    """Samples by `scale_factor` when it does not give a whole size."""
    if not _scales_differ(input, size, scales):
        return None
    for dim, new, scale in zip((2, 3), size, scales, strict=True):
        old = input.shape[dim]
        # As on CPU: sizes that are equal, or double, overrule the scale, which is inverted in f32.
        step = 1 / scale if scale and new not in (old, 2 * old) else old / new
        source = torch.arange(new, dtype=torch.float32, device=input.device) * step
        input = input.index_select(dim, source.floor().long().clamp(max=old - 1))
    return input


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


record(
    aten.upsample_nearest2d.default,
    checks=[checks.upsample2d, checks.real, checks.numeric],
    corrections=[nearest],
    wrappers=["interpolate"],
)
record(
    aten.upsample_bilinear2d.default,
    checks=[checks.upsample2d, checks.real, checks.numeric],
    corrections=[bilinear],
    wrappers=["interpolate"],
)
