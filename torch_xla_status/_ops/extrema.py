"""Extremes and sorting."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._C import Layer, checks
from .._lowerings import extrema, scans
from .._lowerings.builder.emit import lower, xla_type
from .._xla.targets import is_exporting, is_for_the_cpu_device
from ._core.degenerate import along_a_scalar, every_dim, of_nothing, over_no_named_dim
from ._core.records import Op, aten, record
from ._core.specified import any_of_equal_elements


def _options(op: Op) -> dict[str, bool]:
    return {"largest": "max" in op.overload.name(), "drops_nan": is_for_the_cpu_device()}


def extreme(op: Op, input: Tensor, dims: Sequence[int] = (), keepdim: bool = False) -> Any:
    """Keeps NaN and infinities."""
    if not input.is_floating_point() or input.numel() == 0:
        return None
    dims = tuple(sorted(dim % input.dim() for dim in dims or every_dim(input)))
    (values,) = lower(extrema.extreme, [input], [input.dtype], dims=dims, **_options(op))
    kept = [1 if dim in dims else size for dim, size in enumerate(input.shape)]
    return values.view(kept) if keepdim else values


def extreme_and_index(op: Op, input: Tensor, dim: int, keepdim: bool) -> Any:
    """Keeps NaN and infinities."""
    if not input.is_floating_point() or input.numel() == 0:
        return None
    results = lower(
        extrema.extreme_and_index,
        [input],
        [input.dtype, torch.int64],
        dim=dim % input.dim(),
        index_type=xla_type(torch.int64),
        **_options(op),
    )
    return tuple(result.unsqueeze(dim) for result in results) if keepdim else results


def index_of_extreme(op: Op, input: Tensor, dim: int | None, keepdim: bool) -> Any:
    """Finds the first NaN."""
    if not input.is_floating_point() or is_exporting():
        return None
    # Stock's single pass is right for integers, and quick along the last dimension.
    if input.dtype != torch.float64 and dim in (None, -1, input.dim() - 1):
        largest = _options(op)["largest"]
        (keys,) = lower(extrema.ordered_bits, [input], [torch.int32], largest=largest)
        return op.stock(self=keys)[0]
    if dim is not None:
        return extreme_and_index(op, input, dim, keepdim)[1]
    index = op(input.reshape(-1), 0, False)
    return index.view([1] * input.dim()) if keepdim else index


def nan_is_largest(op: Op, input: Tensor, *rest: Any) -> Any:
    """Takes every NaN for the largest value, though its sign bit is set."""
    if not input.is_floating_point() or is_exporting():
        return None
    return tuple(op.stock(self=input.masked_fill(input.isnan(), math.nan)))


def zeros_are_equal(op: Op, input: Tensor, stable: bool | None, dim: int, _: bool) -> Any:
    """Takes -0 for equal to 0 in a stable sort."""
    if not (stable and input.is_floating_point()) or is_exporting():
        return None
    keys = input.masked_fill(input.isnan(), math.nan).masked_fill(input == 0, 0)
    indices = op.stock(self=keys)[1]
    return input.gather(dim, indices), indices


def running_extreme(op: Op, input: Tensor, dim: int) -> Any:
    """Keeps NaN and the last of equal values, at any length."""
    if input.dim() == 0:
        return input.clone(), input.new_zeros((), dtype=torch.int64)
    options = {"largest": "max" in op.overload.name(), "index_type": xla_type(torch.int64)}
    dtypes = [input.dtype, torch.int64]
    return lower(scans.running_extreme, [input], dtypes, dim=dim % input.dim(), **options)


record(
    aten.amax.default,
    aten.amin.default,
    checks=[checks.real],
    corrections=[along_a_scalar, over_no_named_dim, extreme],
)
record(aten.max.default, aten.min.default, checks=[checks.real], corrections=[extreme])
record(
    aten.max.dim,
    aten.min.dim,
    checks=[checks.real],
    corrections=[along_a_scalar, extreme_and_index],
)
record(
    aten.argmax.default,
    aten.argmin.default,
    checks=[checks.real],
    corrections=[along_a_scalar, of_nothing, index_of_extreme],
)
record(
    aten.sort.default,
    checks=[checks.real],
    corrections=[along_a_scalar, nan_is_largest],
    specified=any_of_equal_elements,
)
record(
    aten.sort.stable,
    checks=[checks.real],
    corrections=[along_a_scalar, of_nothing, zeros_are_equal, nan_is_largest],
    specified=any_of_equal_elements,
)
record(
    aten.topk.default,
    checks=[checks.real],
    corrections=[along_a_scalar, of_nothing, nan_is_largest],
    specified=any_of_equal_elements,
)
record(
    aten.kthvalue.default,
    checks=[checks.real, checks.kthvalue],
    corrections=[along_a_scalar, of_nothing, nan_is_largest],
    specified=any_of_equal_elements,
)
record(
    aten.cummax.default,
    checks=[checks.running_extreme],
    corrections=[of_nothing, running_extreme],
)
record(aten.cummin.default, checks=[checks.running_extreme], lowering=running_extreme)
record(aten.aminmax.out, checks=[checks.exact_out], layer=Layer.NONE)
