"""Interpolation."""

from typing import Any

from torch import Tensor

from .._C import checks
from .._lowerings.emit import lower
from .._lowerings.resample import Axis, resample
from .._runtime.devices import is_for_the_cpu_device
from .precision import in_f32
from .records import Op, aten, record


def _resampled(values: Tensor, old: Any, new: Any, options: Any, backward: bool) -> Any:
    """Both directions decide alike. Only the linear mode has `align_corners` among its options."""
    *align_corners, height, width = options
    axes = tuple(
        Axis(before, after, scale, bool(align_corners), any(align_corners))
        for before, after, scale in zip(old[2:], new, (height, width), strict=True)
    )
    # An accelerator's own kernel samples by the ratio of the sizes.
    follows_sizes = any(align_corners) or all(not a.scale or a.scale * a.old == a.new for a in axes)
    if values.numel() == 0 or (follows_sizes and not is_for_the_cpu_device()):
        return None
    return lower(resample, [values], [values.dtype], axes=axes, backward=backward)[0]


def forward(op: Op, input: Tensor, size: list[int], *options: Any) -> Any:
    """Samples where CPU does, by `scale_factor` too."""
    return _resampled(input, input.shape, size, options, backward=False)


def backward(op: Op, grad: Tensor, size: list[int], input_size: list[int], *options: Any) -> Any:
    """Follows the forward's samples."""
    return _resampled(grad, input_size, size, options, backward=True)


record(
    aten.upsample_nearest2d.default,
    checks=[checks.upsample2d, checks.real, checks.numeric],
    corrections=[forward],
    wrappers=["interpolate"],
)
record(
    aten.upsample_bilinear2d.default,
    checks=[checks.upsample2d, checks.real, checks.numeric],
    corrections=[forward, in_f32],
    wrappers=["interpolate"],
)
record(aten.upsample_nearest2d_backward.default, corrections=[backward])
record(aten.upsample_bilinear2d_backward.default, corrections=[backward, in_f32])
