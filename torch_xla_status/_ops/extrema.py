"""Extremes and sorting."""

import torch
from torch import Tensor

from .._lowerings import extrema, scans
from .._xla.emit import Builder, xla_type
from ._core import DEVICES, Layer, Op, aten, checks, on, record
from ._core.degenerate import along_a_scalar, every_dim, on_cpu_if_empty, over_no_named_dim
from ._core.specified import any_of_equal_elements

WithIndices = tuple[Tensor, ...]


def _seeks_largest(op: Op) -> bool:
    return "max" in op.overload.name()


def extreme(
    op: Op, input: Tensor, dim: list[int] | None = None, keepdim: bool = False
) -> Tensor | None:
    """Keeps NaN and infinities."""
    if not input.is_floating_point() or input.numel() == 0:
        return None
    dims = tuple(sorted(each % input.dim() for each in dim or every_dim(input)))
    values = op.emit(extrema.extreme, [input], input.dtype, dims=dims, largest=_seeks_largest(op))
    kept = [1 if each in dims else size for each, size in enumerate(input.shape)]
    return values.view(kept) if keepdim else values


def _with_indices(op: Op, build: Builder, input: Tensor, dim: int) -> WithIndices:
    options = {"largest": _seeks_largest(op), "index_type": xla_type(torch.int64)}
    return op.emit_all(build, [input], [input.dtype, torch.int64], dim=dim % input.dim(), **options)


def extreme_and_index(op: Op, input: Tensor, dim: int, keepdim: bool) -> WithIndices | None:
    """Keeps NaN and infinities."""
    if not input.is_floating_point() or input.numel() == 0:
        return None
    results = _with_indices(op, extrema.extreme_and_index, input, dim)
    return tuple(result.unsqueeze(dim) for result in results) if keepdim else results


def index_of_extreme(op: Op, input: Tensor, dim: int | None, keepdim: bool) -> Tensor | None:
    """Finds the first NaN."""
    if not input.is_floating_point():
        return None
    # Stock's single pass is right for integers, and quick along the last dimension.
    if input.dtype != torch.float64 and dim in (None, -1, input.dim() - 1):
        keys = op.emit(extrema.ordered_bits, [input], torch.int32, largest=_seeks_largest(op))
        return op.stock(input=keys)
    if dim is not None:
        index = _with_indices(op, extrema.extreme_and_index, input, dim)[1]
        return index.unsqueeze(dim) if keepdim else index
    index = op(input=input.reshape(-1), dim=0, keepdim=False)
    return index.view([1] * input.dim()) if keepdim else index


def nan_is_largest(op: Op, input: Tensor) -> WithIndices | None:
    """Takes every NaN for the largest value, though its sign bit is set."""
    if not input.is_floating_point():
        return None
    return op.stock(input=op.emit(extrema.with_positive_nans, [input], input.dtype))


def zeros_are_equal(
    op: Op, input: Tensor, stable: bool | None, dim: int, descending: bool
) -> WithIndices | None:
    """Takes -0 for equal to 0 in a stable sort."""
    if not (stable and input.is_floating_point()):
        return None
    options = {"descending": descending, "index_type": xla_type(torch.int64)}
    dtypes = [input.dtype, torch.int64]
    return op.emit_all(extrema.stable_sort, [input], dtypes, dim=dim % input.dim(), **options)


def running_extreme(op: Op, input: Tensor, dim: int) -> WithIndices:
    """Keeps NaN and the last of equal values, at any length."""
    if input.dim() == 0:
        return input.clone(), input.new_zeros((), dtype=torch.int64)
    return _with_indices(op, scans.running_extreme, input, dim)


REAL = [checks.real]
record(
    aten.amax.default,
    aten.amin.default,
    checks=REAL,
    corrections=[along_a_scalar, over_no_named_dim, extreme],
)
record(aten.max.default, aten.min.default, checks=REAL, corrections=[extreme])
record(aten.max.dim, aten.min.dim, checks=REAL, corrections=[along_a_scalar, extreme_and_index])
DEGENERATE = [along_a_scalar, on_cpu_if_empty]
record(
    aten.argmax.default,
    aten.argmin.default,
    checks=REAL,
    corrections=[*DEGENERATE, on(DEVICES, index_of_extreme)],
)
NANS, ZEROS = on(DEVICES, nan_is_largest), on(DEVICES, zeros_are_equal)
for overload, rules, corrections in [
    (aten.sort.default, REAL, [along_a_scalar, NANS]),
    (aten.sort.stable, REAL, [*DEGENERATE, ZEROS, NANS]),
    (aten.topk.default, REAL, [*DEGENERATE, NANS]),
    (aten.kthvalue.default, [*REAL, checks.kthvalue], [*DEGENERATE, NANS]),
]:
    record(overload, checks=rules, corrections=corrections, specified=any_of_equal_elements)
record(
    aten.cummax.default,
    checks=[checks.running_extreme],
    corrections=[on_cpu_if_empty, running_extreme],
)
record(aten.cummin.default, checks=[checks.running_extreme], lowering=running_extreme)
record(aten.aminmax.out, checks=[checks.exact_out], layer=Layer.NONE)
