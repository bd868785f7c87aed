"""Interpolation and sampling on a grid."""

import math

import torch
from torch import Tensor

from .._lowerings.image import grid_sample, taps
from .._lowerings.image.grid_sample import Sampling
from .._lowerings.image.resample import MOST_UNROLLED_TAPS, Pass, resample, table_of
from .._xla.targets import ACCELERATORS, CPUS, EVERY_TARGET, EXPORT, NEURON, TPU
from ._core import Op, Result, aten, checks, on, overloads, record
from ._core.lowered import FLOATS, of_floats
from ._core.precision import NARROW, in_f32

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


def _axes(op: Op) -> list[taps.Axis]:
    """Reads a forward or a backward call. Each rank has its own names for the scales."""
    given = op.arguments
    sample = next(each for mode, each in _SAMPLERS.items() if mode in op.overload.name())
    old = given["input_size"] if "input_size" in given else given["input"].shape
    scales = [scale for name, scale in given.items() if name.startswith("scales")]
    return [
        taps.Axis(sample, *sizes_and_scale, given.get("align_corners", False))
        for sizes_and_scale in zip(old[2:], given["output_size"], scales, strict=True)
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


def _resampled(op: Op, values: Tensor, axes: list[taps.Axis], backward: bool) -> Tensor:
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
        if values.dtype == torch.uint8 and axis.sample is taps.linear:
            axis = axis._replace(sample=taps.linear_of_bytes)
        source = axis, values.dtype == torch.float64, backward
        table = table_of(*source)
        constant_of = source if table.is_constant else None
        passes.append(Pass(dim, constant_of, table.reads_outside, table.is_weighted))
        if not table.is_constant:
            operands += (torch.from_numpy(each).to(values.device) for each in table[:2])
    return op.emit(resample, operands, values.dtype, passes=tuple(passes))


def _is_faster_on_cpu(values: Tensor, axes: list[taps.Axis], backward: bool) -> bool:
    """Whether a table would be as dear as the values, or a gather many times their size."""
    for dim, axis in enumerate(axes, 2):
        length = max(axis.old, axis.new) if backward else axis.new
        rows = values.numel() // values.shape[dim]
        if length > _LONGEST_AXIS or (length > _LONG_AXIS and rows < _FEWEST_ROWS):
            return True
        if axis.width > MOST_UNROLLED_TAPS:
            return True
    return False


def _lowered(op: Op, values: Tensor, backward: bool) -> Tensor:
    axes = _axes(op)
    if _is_faster_on_cpu(values, axes, backward) and op.may_cut():
        return op.stock()
    return _resampled(op, values, axes, backward)


def _follows_the_sizes(op: Op) -> bool:
    """An accelerator's own kernel samples by their ratio."""
    return all(a.align_corners or not a.scale or a.scale * a.old == a.new for a in _axes(op))


def forward(op: Op, input: Tensor) -> Tensor | None:
    """Samples where CPU does."""
    return _resampled(op, input, _axes(op), backward=False) if input.numel() else None


def by_scale_factor(op: Op, input: Tensor) -> Tensor | None:
    """Samples by `scale_factor`, where that is not the ratio of the sizes."""
    return None if _follows_the_sizes(op) else forward(op, input)


def backward(op: Op, grad_output: Tensor) -> Result:
    """Follows the forward's samples."""
    if grad_output.numel() == 0:
        return None
    if not _follows_the_sizes(op):
        return _resampled(op, grad_output, _axes(op), backward=True)
    return None if "nearest" in op.overload.name() else in_f32(op)


def interpolation(op: Op, input: Tensor, align_corners: bool | None = None) -> Tensor | None:
    """A weighted gather along each axis."""
    copies_bytes = input.dtype == torch.uint8 and align_corners is None  # A nearest mode has none.
    return _lowered(op, input, backward=False) if input.dtype in FLOATS or copies_bytes else None


def interpolation_backward(op: Op, grad_output: Tensor) -> Tensor:
    """A weighted gather along each axis, by the forward's table turned round."""
    return _lowered(op, grad_output, backward=True)


def _is_covered(input: Tensor, grid: Tensor, sampling: Sampling) -> bool:
    """False for a call that CPU must judge, since the meta kernels check little."""
    if input.dtype in NARROW:  # CPU rounds each step of a position, and so reads other pixels.
        return False
    modes = range(3 if input.dim() == 4 else 2)
    fits = (grid.dim(), len(grid), grid.shape[-1]) == (input.dim(), len(input), input.dim() - 2)
    return fits and sampling.mode in modes and sampling.padding in range(3)


def _has_too_many_corners(input: Tensor, grid: Tensor, sampling: Sampling) -> bool:
    """Whether the tables of corners, which the channels share, would cost more than the reads."""
    taps = {grid_sample.NEAREST: 1, grid_sample.BILINEAR: 2, grid_sample.BICUBIC: 4}[sampling.mode]
    corners = math.prod(grid.shape[:-1]) * taps ** grid.shape[-1]
    return corners >= _MOST_CORNERS and input.shape[1] < _FEWEST_CHANNELS


def on_a_grid(
    op: Op,
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
) -> Tensor | None:
    """A gather for each corner."""
    sampling = Sampling(interpolation_mode, padding_mode, align_corners)
    if not _is_covered(input, grid, sampling):
        return None
    if _has_too_many_corners(input, grid, sampling) and op.may_cut():
        return op.stock()
    return op.emit(grid_sample.grid_sample, [input, grid], input.dtype, sampling=sampling)


def on_a_grid_backward(
    op: Op,
    grad_output: Tensor,
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    output_mask: list[bool],
) -> Result:
    """A scatter for each corner."""
    sampling = Sampling(interpolation_mode, padding_mode, align_corners)
    expected = (*input.shape[:2], *grid.shape[1:-1])
    if not _is_covered(input, grid, sampling) or grad_output.shape != expected:
        return None
    if _has_too_many_corners(input, grid, sampling) and op.may_cut():
        return op.stock()
    build, operands = grid_sample.grid_sample_backward, [grad_output, input, grid]
    by_input, by_grid = op.emit_all(build, operands, [input.dtype] * 2, sampling=sampling)
    return by_input if output_mask[0] else None, by_grid


INTERPOLATE = {"wrappers": ["interpolate"]}
IN_2D = {"checks": [checks.upsample2d, checks.real, checks.numeric], **INTERPOLATE}
SAMPLING = [on(CPUS, forward), on(ACCELERATORS | EXPORT, by_scale_factor)]
record(aten.upsample_nearest2d.default, corrections=SAMPLING, **IN_2D)
record(aten.upsample_bilinear2d.default, corrections=[*SAMPLING, in_f32], **IN_2D)
record(aten.upsample_trilinear3d.default, corrections=[on(CPUS, of_floats(forward))], **INTERPOLATE)
record(aten.upsample_trilinear3d_backward.default, lowering=of_floats(interpolation_backward))
for overload, with_a_kernel in [
    (aten.upsample_nearest2d_backward.default, TPU | NEURON),
    (aten.upsample_bilinear2d_backward.default, TPU),
]:
    elsewhere = on(EVERY_TARGET - with_a_kernel, of_floats(interpolation_backward))
    record(overload, corrections=[on(with_a_kernel, backward)], lowering=elsewhere)
for name in [
    "upsample_nearest1d",
    "upsample_nearest3d",
    "_upsample_nearest_exact1d",
    "_upsample_nearest_exact2d",
    "_upsample_nearest_exact3d",
    "upsample_linear1d",
    "upsample_bicubic2d",
    "_upsample_bilinear2d_aa",
    "_upsample_bicubic2d_aa",
]:
    record(*overloads(name), lowering=interpolation, **INTERPOLATE)
    record(*overloads(f"{name}_backward"), lowering=of_floats(interpolation_backward))
for name in "grid_sampler_2d", "grid_sampler_3d":
    record(*overloads(name), lowering=of_floats(on_a_grid), name="grid_sample")
    record(*overloads(f"{name}_backward"), lowering=of_floats(on_a_grid_backward))
