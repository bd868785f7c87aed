"""Activations, normalization, convolution and interpolation."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from .._C import Guard, Layer, checks, methods
from .degenerate import along_a_scalar, of_nothing
from .records import Op, aten, record


def batch_norm_backward(op: Op, *args: Any) -> Any:
    """Uses PyTorch's decomposition in eval mode."""
    training = args[7]
    return None if training else decomposition_table[aten.native_batch_norm_backward.default](*args)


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
    aten.celu.default,
    aten.elu.default,
    aten.leaky_relu.default,
    aten.log_sigmoid_forward.default,
    aten.mish.default,
    aten.silu.default,
    aten.softplus.default,
    checks=[checks.floating],
)
record(
    aten.gelu.default,
    aten.hardsigmoid.default,
    aten.hardswish.default,
    checks=[checks.floating, checks.real],
)
record(aten.hardshrink.default, aten.softshrink.default, checks=[checks.numeric])
record(aten.hardtanh.default, checks=[checks.real, checks.numeric])
record(aten.relu.default, checks=[checks.real])
record(aten.glu.default, checks=[checks.floating], corrections=[of_nothing])
record(
    aten._softmax.default,
    aten._log_softmax.default,
    checks=[checks.softmax],
    corrections=[along_a_scalar, of_nothing],
    wrappers=["cross_entropy"],
)
record(
    aten._softmax_backward_data.default,
    aten._log_softmax_backward_data.default,
    checks=[checks.same_dtype],
    corrections=[along_a_scalar],
)
# Its meta kernel is a slow decomposition that checks little.
record(
    aten.native_batch_norm.default,
    aten._native_batch_norm_legit.default,
    aten._native_batch_norm_legit.no_stats,
    checks=[checks.floating, checks.real, checks.batch_norm],
    guard=Guard.OFF,
)
# Functionalization takes the running statistics for the first two results.
record(aten._native_batch_norm_legit.out, layer=Layer.FUNCTIONAL, method=methods.out_overload)
record(aten.native_batch_norm_backward.default, corrections=[batch_norm_backward])
# Convolution has no meta kernel under these names.
record(aten._convolution.default, checks=[checks.convolution], guard=Guard.OFF)
record(
    aten.convolution_overrideable.default,
    aten.convolution_backward_overrideable.default,
    layer=Layer.NONE,
)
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
