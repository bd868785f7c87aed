"""Searching in sorted values, and counting into bins."""

import math

import torch
from torch import Tensor

from .._lowerings import searching
from .._lowerings.builder.indexed import MOST_CANDIDATES
from .._xla.emit import xla_type
from .._xla.targets import Compiler
from .._xla.tensor_info import is_xla_tensor
from ._core import Guard, Op, aten, checks, overloads, record
from ._core.lowered import FLOATS, in_steps, of_floats
from ._core.values import Check, Checks, in_range, not_between

Values = Tensor | float

_ORDERED = (*FLOATS, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
# More candidates than this are sorted and searched, rather than each compared.
_MOST_COMPARED = 32


def _promoted(left: Values, right: Values) -> list[Tensor]:
    """Returns both on the device in one dtype, or nothing if that has no order."""
    dtype = torch.result_type(left, right)
    device = next(each.device for each in (left, right) if is_xla_tensor(each))
    if dtype not in _ORDERED:
        return []
    return [torch.as_tensor(each, dtype=dtype).to(device) for each in (left, right)]


def _positions(
    op: Op, sequence: Tensor, values: Values, in_int32: bool, right: bool
) -> Tensor | None:
    if not (operands := _promoted(sequence, values)):
        return None
    if not (sequence.dim() == 1 or sequence.shape[:-1] == operands[1].shape[:-1] != ()):
        return None
    dtype = torch.int32 if in_int32 else torch.int64
    options = {"right": right, "index_type": xla_type(dtype)}
    return op.emit(searching.search_sorted, operands, dtype, **options)


def searchsorted(
    op: Op,
    sorted_sequence: Tensor,
    input: Values,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
) -> Tensor | None:
    """A binary search."""
    if side not in (None, "right") and (side != "left" or right):
        return None
    if sorter is not None:
        if (sorter.shape, sorter.dtype) != (sorted_sequence.shape, torch.int64):
            return None
        if op.needs_cpus_checks():
            return op.stock()  # Only the CPU can find an index out of range.
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    return _positions(op, sorted_sequence, input, out_int32, right or side == "right")


def bucketize(
    op: Op, input: Values, boundaries: Tensor, out_int32: bool, right: bool
) -> Tensor | None:
    """A binary search."""
    return _positions(op, boundaries, input, out_int32, right) if boundaries.dim() == 1 else None


def isin(op: Op, compiler: Compiler, invert: bool) -> Tensor | None:
    """A comparison of each pair if either side is short, or else a search."""
    elements, candidates, *_ = op.arguments.values()  # Their names depend on which is a number.
    is_bool = [torch.as_tensor(each).dtype == torch.bool for each in (elements, candidates)]
    if any(is_bool) or not (operands := _promoted(elements, candidates)):
        return None
    elements, candidates = operands[0], operands[1].flatten()
    most_compared = MOST_CANDIDATES if compiler.is_accelerator else _MOST_COMPARED
    if min(len(candidates), elements.numel()) <= most_compared:
        found = (elements.unsqueeze(-1) == candidates).any(-1)
    else:
        keys = ordered = candidates.sort().values
        if ordered.is_floating_point():
            keys = ordered.masked_fill(ordered.isnan(), math.inf)
        positions = torch.searchsorted(keys, elements).clamp_max(len(keys) - 1)
        found = ordered.take(positions) == elements
    return ~found if invert else found


def count_integers(op: Op, input: Tensor, bins: int, min: float, max: float) -> Tensor | None:
    """Counts integers, as CUDA does and mixture-of-experts layers expect."""
    if input.is_floating_point() or input.is_complex() or input.dtype == torch.bool:
        return None
    values = input.flatten().long()
    if input.numel() == 0:
        return input.new_zeros(bins)
    if min == max:
        first, last = values.min(), values.max()
    else:
        first, last = (values.new_full((), int(end)) for end in (min, max))
    margin = (first == last).long()
    first, last = first - margin, last + margin
    chosen = ((values - first) * bins // (last - first)).clamp(0, bins - 1)
    is_inside = (values >= first) & (values <= last)
    return op.emit(searching.counts, [chosen.where(is_inside, -1)], input.dtype, bins=bins)


def histc(op: Op, input: Tensor, bins: int, min: float, max: float) -> Tensor | None:
    """A scatter into the bins, or a comparison with each on an accelerator."""
    # In bf16 and f16, CPU rounds each step of a value's position, which changes its bin.
    if not -math.inf < min <= max < math.inf or input.itemsize < 4:
        return None
    if min == max:
        if op.needs_cpus_checks():
            return op.stock()  # Only the CPU can refuse a range that is not finite.
        first, last = input.min(), input.max()
        margin = (first == last).to(input.dtype)
        ends = [first - margin, last + margin]
    else:
        ends = [torch.tensor(end, dtype=input.dtype, device=input.device) for end in (min, max)]
    return op.emit(searching.histogram, [input, *ends], input.dtype, bins=bins)


def sorter_is_in_range(sorted_sequence: Tensor, sorter: Tensor | None) -> Checks:
    if sorter is not None:
        yield in_range("`sorter`", sorter, sorted_sequence.shape[-1], RuntimeError)


def range_is_finite(input: Tensor, min: float, max: float) -> Checks:
    if min == max and input.is_floating_point():
        limit = torch.finfo(input.dtype).max
        message = "expected finite values when `min` equals `max`, got {}"
        yield Check(not_between, (-limit, limit), [input], message)


SEARCHES = overloads("searchsorted", "Tensor Scalar")
record(*SEARCHES, lowering=in_steps(searchsorted), values=sorter_is_in_range)
record(aten.bucketize.Tensor, aten.bucketize.Scalar, lowering=in_steps(bucketize))
record(*overloads("isin", "Tensor_Tensor Tensor_Scalar Scalar_Tensor"), lowering=in_steps(isin))
record(
    aten.histc.default,
    checks=[checks.histc],
    guard=Guard.OFF,
    corrections=[count_integers],
    lowering=in_steps(of_floats(histc)),
    values=range_is_finite,
)
