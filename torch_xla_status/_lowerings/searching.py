"""Binary search, and counting into bins."""

import math

from .._xla.targets import Compiler
from .builder import hlo
from .builder.hlo import Op, constant, dtype_of, full, index_dtype, shape_of, where
from .builder.indexed import scatter_by_row, take_by_row


def search_sorted(compiler: Compiler, sequence: Op, values: Op, right: bool, index_type: str) -> Op:
    """Halves as CPU does, so that NaN and an unsorted sequence give its answer too."""
    *batch, size = shape_of(sequence)
    rows, shape = math.prod(batch), shape_of(values)
    values = values.reshape([rows, math.prod(shape) // rows])

    def halve(_: Op, low: Op, high: Op, sequence: Op, values: Op) -> list[Op]:
        middle = (low + high) / constant(low, 2)
        found = take_by_row(compiler, sequence, middle)
        goes_up = hlo.negation(found > values if right else found >= values) & (low < high)
        low, high = where(goes_up, middle + constant(low, 1), low), where(goes_up, high, middle)
        return [low, high, sequence, values]

    ends = [full(values, end, shape_of(values), index_dtype(rows, size)) for end in (0, size)]
    low, *_ = hlo.loop(size.bit_length(), halve, [*ends, sequence.reshape([rows, size]), values])
    return low.reshape(shape).cast(index_type)


def histogram(compiler: Compiler, input: Op, low: Op, high: Op, bins: int) -> Op:
    wide = hlo.widened(dtype_of(input))
    values = input.cast(wide).reshape([1, math.prod(shape_of(input))])
    low, high = low.cast(wide), high.cast(wide)
    chosen = ((values - low) * constant(values, bins) / (high - low)).cast(index_dtype(bins))
    chosen = where((values >= low) & (values <= high), chosen.min(constant(chosen, bins - 1)), -1)
    counter = index_dtype(shape_of(values)[1])
    ones = full(values, 1, shape_of(values), counter)
    counts = scatter_by_row(compiler, full(values, 0, [1, bins], counter), chosen, ones)
    return counts.reshape([bins]).cast(dtype_of(input))
