"""Searching in sorted values, and counting into bins."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, checks
from .._lowerings import searching
from .._lowerings.builder.emit import lower, xla_type
from .._xla import xlac
from ._core.lowered import FLOATS, in_true_f32, of_floats
from ._core.records import Op, aten, record
from ._core.values import Check, Checks, in_range, not_between

_ORDERED = (*FLOATS, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
# More candidates than this are sorted and searched, rather than each compared.
_MOST_COMPARED = 32


def _promoted(left: Any, right: Any) -> list[Tensor]:
    """Returns both on the device in one dtype, or nothing if that has no order."""
    dtype = torch.result_type(left, right)
    device = next(each.device for each in (left, right) if xlac.is_xla_tensor(each))
    if dtype not in _ORDERED:
        return []
    return [torch.as_tensor(each, dtype=dtype).to(device) for each in (left, right)]


def _positions(sequence: Tensor, values: Any, in_int32: bool, right: bool) -> Any:
    operands, dtype = _promoted(sequence, values), torch.int32 if in_int32 else torch.int64
    if not operands or not (
        sequence.dim() == 1 or sequence.shape[:-1] == operands[1].shape[:-1] != ()
    ):
        return None
    options = {"right": right, "index_type": xla_type(dtype)}
    return lower(searching.search_sorted, operands, [dtype], **options)[0]


@in_true_f32
def searchsorted(
    op: Op,
    sequence: Tensor,
    values: Any,
    in_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
) -> Any:
    """A binary search."""
    if side not in (None, "right") and (side != "left" or right):
        return None
    if sorter is not None:
        if (sorter.shape, sorter.dtype) != (sequence.shape, torch.int64):
            return None
        if (checked := op.checked_on_the_cpu(sequence, sorter)) is not None:
            return checked  # Only the CPU can find an index out of range.
        sequence = sequence.gather(-1, sorter)
    return _positions(sequence, values, in_int32, right or side == "right")


@in_true_f32
def bucketize(op: Op, values: Any, boundaries: Tensor, in_int32: bool, right: bool) -> Any:
    """A binary search."""
    return _positions(boundaries, values, in_int32, right) if boundaries.dim() == 1 else None


@in_true_f32
def isin(op: Op, elements: Any, candidates: Any, assume_unique: bool, invert: bool) -> Any:
    """A comparison of each pair if either side is short, or else a search."""
    is_bool = [torch.as_tensor(each).dtype == torch.bool for each in (elements, candidates)]
    if any(is_bool) or not (operands := _promoted(elements, candidates)):
        return None
    elements, candidates = operands[0], operands[1].flatten()
    if min(len(candidates), elements.numel()) <= _MOST_COMPARED:
        found = (elements.unsqueeze(-1) == candidates).any(-1)
    else:
        ordered = candidates.sort().values
        keys = (
            ordered.masked_fill(ordered.isnan(), math.inf)
            if ordered.is_floating_point()
            else ordered
        )
        found = (
            ordered.take(torch.searchsorted(keys, elements).clamp_max(len(keys) - 1)) == elements
        )
    return ~found if invert else found


def count_integers(op: Op, input: Tensor, bins: int, low: float, high: float) -> Any:
    """Counts integers, as CUDA does and mixture-of-experts layers expect."""
    if input.is_floating_point() or input.is_complex() or input.dtype == torch.bool:
        return None
    values = input.flatten().long()
    if input.numel() == 0:
        return input.new_zeros(bins)
    if low == high:
        first, last = values.min(), values.max()
    else:
        first, last = (values.new_full((), int(end)) for end in (low, high))
    margin = (first == last).long()
    first, last = first - margin, last + margin
    chosen = ((values - first) * bins // (last - first)).clamp(0, bins - 1)
    is_inside = (values >= first) & (values <= last)
    return values.new_zeros(bins).index_add(0, chosen, is_inside.long()).to(input.dtype)


@in_true_f32
@of_floats
def histc(op: Op, input: Tensor, bins: int, low: float, high: float) -> Any:
    """A scatter into the bins."""
    if not -math.inf < low <= high < math.inf:
        return None
    if low == high:
        if (checked := op.checked_on_the_cpu(input)) is not None:
            return checked  # Only the CPU can refuse a range that is not finite.
        first, last = input.min(), input.max()
        margin = (first == last).to(input.dtype)
        ends = [first - margin, last + margin]
    else:
        ends = [torch.tensor(end, dtype=input.dtype, device=input.device) for end in (low, high)]
    return lower(searching.histogram, [input, *ends], [input.dtype], bins=bins)[0]


def sorter_is_in_range(_: Any, sequence: Tensor, *rest: Any) -> Checks:
    if rest[-1] is not None:
        yield in_range("`sorter`", rest[-1], sequence.shape[-1], RuntimeError)


def range_is_finite(_: Any, input: Tensor, bins: int, low: float, high: float) -> Checks:
    if low == high and input.is_floating_point():
        limit = torch.finfo(input.dtype).max
        message = "expected finite values when `min` equals `max`, got {}"
        yield Check(not_between, (-limit, limit), [input], message)


record(
    aten.searchsorted.Tensor,
    aten.searchsorted.Scalar,
    lowering=searchsorted,
    values=sorter_is_in_range,
)
record(aten.bucketize.Tensor, aten.bucketize.Scalar, lowering=bucketize)
record(aten.isin.Tensor_Tensor, aten.isin.Tensor_Scalar, aten.isin.Scalar_Tensor, lowering=isin)
record(
    aten.histc.default,
    checks=[checks.histc],
    guard=Guard.OFF,
    corrections=[count_integers],
    lowering=histc,
    values=range_is_finite,
)
