"""Binary search, and counting into bins."""

import math

from .._xla.targets import Compiler
from .builder import hlo
from .builder.hlo import Op, constant, dtype_of, full, index_dtype, shape_of, where
from .builder.indexed import MOST_CANDIDATES, scatter_by_row, take, take_by_row


def _halved(low: Op, high: Op, found: Op, values: Op, right: bool) -> tuple[Op, Op, Op]:
    """`found` is the middle element. Returns the new ends, and whether they are the upper half."""
    middle = _middle(low, high)
    goes_up = hlo.negation(found > values if right else found >= values) & (low < high)
    return where(goes_up, middle + constant(low, 1), low), where(goes_up, high, middle), goes_up


def _middle(low: Op, high: Op) -> Op:
    return (low + high) / constant(low, 2)


def _in_a_loop(compiler: Compiler, sequence: Op, values: Op, ends: list[Op], right: bool) -> Op:
    def halve(_: Op, low: Op, high: Op, sequence: Op, values: Op) -> list[Op]:
        found = take_by_row(compiler, sequence, _middle(low, high))
        return [*_halved(low, high, found, values, right)[:2], sequence, values]

    return hlo.loop(shape_of(sequence)[1].bit_length(), halve, [*ends, sequence, values])[0]


def _by_levels(compiler: Compiler, sequence: Op, values: Op, ends: list[Op], right: bool) -> Op:
    """Looks only among the elements that a step can reach, so each is a candidate once."""
    (low, high), size = ends, shape_of(sequence)[1]
    spans, chosen = [(0, size)], hlo.full_like(low, 0)
    for _ in range(size.bit_length()):
        middles = [min((start + stop) // 2, size - 1) for start, stop in spans]
        found = take_by_row(compiler, take(compiler, sequence, 1, constant(low, middles)), chosen)
        low, high, goes_up = _halved(low, high, found, values, right)
        chosen += chosen + goes_up.cast(dtype_of(chosen))
        spans = [
            half
            for (start, stop), middle in zip(spans, middles, strict=True)
            for half in ((start, middle), (middle + 1, stop))
        ]
    return low


def search_sorted(compiler: Compiler, sequence: Op, values: Op, right: bool, index_type: str) -> Op:
    """Halves as CPU does, so that NaN and an unsorted sequence give its answer too."""
    *batch, size = shape_of(sequence)
    rows, shape = math.prod(batch), shape_of(values)
    values = values.reshape([rows, math.prod(shape) // rows])
    ends = [full(values, end, shape_of(values), index_dtype(rows, size)) for end in (0, size)]
    search = _by_levels if compiler.is_accelerator and size <= MOST_CANDIDATES else _in_a_loop
    found = search(compiler, sequence.reshape([rows, size]), values, ends, right)
    return found.reshape(shape).cast(index_type)


def counts(compiler: Compiler, chosen: Op, bins: int) -> Op:
    """Counts how often each bin is chosen. A number that is no bin is left out."""
    size = math.prod(shape_of(chosen))
    chosen, counter = chosen.cast(index_dtype(bins)).reshape([1, size]), index_dtype(size)
    zeros, ones = full(chosen, 0, [1, bins], counter), full(chosen, 1, [1, size], counter)
    return scatter_by_row(compiler, zeros, chosen, ones).reshape([bins])


def histogram(compiler: Compiler, input: Op, low: Op, high: Op, bins: int) -> Op:
    wide = hlo.widened(dtype_of(input))
    values, low, high = input.cast(wide), low.cast(wide), high.cast(wide)
    chosen = ((values - low) * constant(values, bins) / (high - low)).cast(index_dtype(bins))
    chosen = where((values >= low) & (values <= high), chosen.min(constant(chosen, bins - 1)), -1)
    return counts(compiler, chosen, bins).cast(dtype_of(input))
