"""Interpolation and sampling on a grid."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import checks
from .._lowerings.builder.emit import lower
from .._lowerings.image import grid_sample, taps
from .._lowerings.image.resample import MOST_UNROLLED_TAPS, Pass, resample, table_of
from .._xla import xlac
from .._xla.targets import is_for_the_cpu_device
from ._core.lowered import FLOATS, of_floats
from ._core.precision import NARROW, in_f32
from ._core.records import Op, aten, record

# The limits of a table that pays for its making and its upload.
_LONGEST_AXIS, _LONG_AXIS, _FEWEST_ROWS = 1 << 19, 1 << 13, 4
_MOST_CORNERS, _FEWEST_CHANNELS = 1 << 20, 8

_SAMPLERS = {
    "nearest_exact": taps.nearest_exact,
    "nearest": taps.nearest,
    "linear2d_aa": taps.linear_antialiased,
    "cubic2d_aa": taps.cubic_antialiased,
    "linear": taps.linear,
    "cubic": taps.cubic,
}


def _axes(op: Op, old: list[int], new: list[int], options: tuple[Any, ...]) -> list[taps.Axis]:
    """`options` are a scale for each axis, after `align_corners` if the mode has it."""
    sample = next(each for mode, each in _SAMPLERS.items() if mode in op.overload.name())
    align_corners, scales = any(options[: -len(new)]), options[-len(new) :]
    return [
        taps.Axis(sample, *sizes_and_scale, align_corners)
        for sizes_and_scale in zip(old[2:], new, scales, strict=True)
    ]


def _as_on_cpu(axis: taps.Axis, axes: list[taps.Axis], backward: bool) -> taps.Axis:
    """Drops a scale that CPU's kernel for this call does not look at."""
    if axis.sample is taps.nearest:
        takes_shortcuts = backward or (len(axes) == 2 and sum(a.new for a in axes) <= 128)
        is_ignored = takes_shortcuts and axis.new in (axis.old, 2 * axis.old)
    elif axis.sample is taps.linear or (axis.sample is not taps.cubic and not backward):
        is_ignored = axis.new == axis.old and axis.sample is not taps.nearest_exact
    else:
        copies = backward and all(a.new == a.old for a in axes)
        is_ignored = copies and axis.sample is not taps.nearest_exact
    return axis._replace(scale=None) if is_ignored else axis


def _resampled(values: Tensor, axes: list[taps.Axis], backward: bool) -> Tensor:
    changed = [
        (dim, axis)
        for dim, axis in enumerate((_as_on_cpu(axis, axes, backward) for axis in axes), 2)
        if axis.old != axis.new or axis.scale not in (None, 1)
    ]
    if not changed:
        return values.clone()
    # The last axis is the slowest to gather along, so it goes while the tensor is small.
    if (axes[-1].new > axes[-1].old) != backward or not values.is_floating_point():
        changed.reverse()
    passes, operands = [], [values]
    for dim, axis in changed:
        source = axis, values.dtype == torch.float64, backward
        table = table_of(*source)
        constant_of = source if table.is_constant else None
        passes.append(Pass(dim, constant_of, table.reads_outside, table.is_weighted))
        if not table.is_constant:
            operands += (torch.from_numpy(each).to(values.device) for each in table[:2])
    return lower(resample, operands, [values.dtype], passes=tuple(passes))[0]


def _is_faster_on_cpu(values: Tensor, axes: list[taps.Axis], backward: bool) -> bool:
    """Whether a table would be as dear as the values, or a gather many times their size."""
    for dim, axis in enumerate(axes, 2):
        length, rows = (
            max(axis.old if backward else 0, axis.new),
            values.numel() // values.shape[dim],
        )
        if length > _LONGEST_AXIS or (length > _LONG_AXIS and rows < _FEWEST_ROWS):
            return True
        if axis.width > MOST_UNROLLED_TAPS:
            return True
    return False


def _lowered(op: Op, values: Tensor, axes: list[taps.Axis], backward: bool) -> Any:
    on_cpu = op.on_the_cpu_if_free(values) if _is_faster_on_cpu(values, axes, backward) else None
    return _resampled(values, axes, backward) if on_cpu is None else on_cpu


def _stock_is_right(axes: list[taps.Axis]) -> bool:
    """An accelerator's own kernel samples by the ratio of the sizes."""
    follows_sizes = all(a.align_corners or not a.scale or a.scale * a.old == a.new for a in axes)
    return follows_sizes and not is_for_the_cpu_device()


def forward(op: Op, input: Tensor, size: list[int], *options: Any) -> Any:
    """Samples where CPU does, by `scale_factor` too."""
    axes = _axes(op, list(input.shape), size, options)
    if input.numel() == 0 or _stock_is_right(axes):
        return None
    return _resampled(input, axes, backward=False)


def _has_a_backward_kernel(op: Op) -> bool:
    devices = ("TPU", "NEURON") if "nearest" in op.overload.name() else ("TPU",)
    return xlac.hardware() in devices


def backward(op: Op, grad: Tensor, size: list[int], input_size: list[int], *options: Any) -> Any:
    """Follows the forward's samples."""
    if grad.numel() == 0 or not _has_a_backward_kernel(op):
        return None
    axes = _axes(op, input_size, size, options)
    if not _stock_is_right(axes):
        return _resampled(grad, axes, backward=True)
    return None if axes[0].sample is taps.nearest else in_f32(op, grad, size, input_size, *options)


def backward_without_a_kernel(op: Op, *args: Any) -> Any:
    """The forward's table, turned round."""
    return None if _has_a_backward_kernel(op) else interpolation_backward(op, *args)


def interpolation(op: Op, input: Tensor, size: list[int], *options: Any) -> Any:
    """A weighted gather along each axis."""
    copies_bytes = input.dtype == torch.uint8 and len(options) == len(size)
    if input.dtype not in FLOATS and not copies_bytes:
        return None
    return _lowered(op, input, _axes(op, list(input.shape), size, options), backward=False)


def trilinear(op: Op, input: Tensor, size: list[int], *options: Any) -> Any:
    """Is one gather along each axis on the CPU device."""
    if not (is_for_the_cpu_device() and input.numel() > 0 and input.dtype in FLOATS):
        return None
    return _resampled(input, _axes(op, list(input.shape), size, options), backward=False)


@of_floats
def interpolation_backward(
    op: Op, grad: Tensor, size: list[int], input_size: list[int], *options: Any
) -> Any:
    """The same, with the table turned round."""
    return _lowered(op, grad, _axes(op, input_size, size, options), backward=True)


def _sampling(input: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Any:
    """Returns None for a call that CPU must judge, since the meta kernels check little."""
    modes = range(3 if input.dim() == 4 else 2)
    fits = (grid.dim(), len(grid), grid.shape[-1]) == (input.dim(), len(input), input.dim() - 2)
    if not (fits and mode in modes and padding in range(3)):
        return None
    if input.dtype in NARROW:  # CPU rounds each step of a position, and so reads other pixels.
        return None
    return grid_sample.Sampling(mode, padding, align_corners)


def _has_too_many_corners(input: Tensor, grid: Tensor, sampling: grid_sample.Sampling) -> bool:
    """Whether the tables of corners, which the channels share, would cost more than the reads."""
    taps = {grid_sample.NEAREST: 1, grid_sample.BILINEAR: 2, grid_sample.BICUBIC: 4}[sampling.mode]
    corners = math.prod(grid.shape[:-1]) * taps ** grid.shape[-1]
    return corners >= _MOST_CORNERS and input.shape[1] < _FEWEST_CHANNELS


@of_floats
def on_a_grid(op: Op, input: Tensor, grid: Tensor, *options: Any) -> Any:
    """A gather for each corner."""
    if not (sampling := _sampling(input, grid, *options)):
        return None
    is_slow = _has_too_many_corners(input, grid, sampling)
    if is_slow and (on_cpu := op.on_the_cpu_if_free(input, grid)) is not None:
        return on_cpu
    return lower(grid_sample.grid_sample, [input, grid], [input.dtype], sampling=sampling)[0]


@of_floats
def on_a_grid_backward(op: Op, grad: Tensor, input: Tensor, grid: Tensor, *options: Any) -> Any:
    """A scatter for each corner."""
    *modes, wanted = options
    sampling = _sampling(input, grid, *modes)
    if not sampling or grad.shape != (*input.shape[:2], *grid.shape[1:-1]):
        return None
    is_slow = _has_too_many_corners(input, grid, sampling)
    if is_slow and (on_cpu := op.on_the_cpu_if_free(grad, input, grid)) is not None:
        return on_cpu
    by_input, by_grid = lower(
        grid_sample.grid_sample_backward, [grad, input, grid], [input.dtype] * 2, sampling=sampling
    )
    return by_input if wanted[0] else None, by_grid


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
record(aten.upsample_trilinear3d.default, corrections=[trilinear], wrappers=["interpolate"])
record(
    aten.upsample_nearest2d_backward.default,
    aten.upsample_bilinear2d_backward.default,
    corrections=[backward],
    lowering=backward_without_a_kernel,
)
record(
    aten.upsample_nearest1d.default,
    aten.upsample_nearest3d.default,
    aten._upsample_nearest_exact1d.default,
    aten._upsample_nearest_exact2d.default,
    aten._upsample_nearest_exact3d.default,
    aten.upsample_linear1d.default,
    aten.upsample_bicubic2d.default,
    aten._upsample_bilinear2d_aa.default,
    aten._upsample_bicubic2d_aa.default,
    lowering=interpolation,
    wrappers=["interpolate"],
)
record(
    aten.upsample_nearest1d_backward.default,
    aten.upsample_nearest3d_backward.default,
    aten._upsample_nearest_exact1d_backward.default,
    aten._upsample_nearest_exact2d_backward.default,
    aten._upsample_nearest_exact3d_backward.default,
    aten.upsample_linear1d_backward.default,
    aten.upsample_trilinear3d_backward.default,
    aten.upsample_bicubic2d_backward.default,
    aten._upsample_bilinear2d_aa_backward.default,
    aten._upsample_bicubic2d_aa_backward.default,
    lowering=interpolation_backward,
)
record(
    aten.grid_sampler_2d.default,
    aten.grid_sampler_3d.default,
    lowering=on_a_grid,
    name="grid_sample",
)
record(
    aten.grid_sampler_2d_backward.default,
    aten.grid_sampler_3d_backward.default,
    lowering=on_a_grid_backward,
)
