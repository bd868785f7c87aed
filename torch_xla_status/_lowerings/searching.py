"""Binary search, and counting into bins."""

import math
from collections.abc import Iterator

from .._xla.targets import Compiler
from .builder import hlo
from .builder.barrier import stored
from .builder.hlo import Op, constant, dtype_of, full, index_dtype, shape_of, where
from .builder.indexed import MOST_CANDIDATES, scatter_by_row, take, take_by_row

# With fewer, a loop's short compile matters more than its passes.
_MANY_VALUES = 1 << 16


def _goes_up(found: Op, values: Op, right: bool) -> Op:
    return hlo.negation(found > values if right else found >= values)


def _halved(low: Op, high: Op, found: Op, values: Op, right: bool) -> tuple[Op, Op, Op]:
    """`found` is the middle element. Returns the new ends, and whether they are the upper half."""
    middle = _middle(low, high)
    goes_up = _goes_up(found, values, right) & (low < high)
    return where(goes_up, middle + constant(low, 1), low), where(goes_up, high, middle), goes_up


def _middle(low: Op, high: Op) -> Op:
    return (low + high) / constant(low, 2)


def _in_a_loop(compiler: Compiler, sequence: Op, values: Op, ends: list[Op], right: bool) -> Op:
    def halve(_: Op, low: Op, high: Op, sequence: Op, values: Op) -> list[Op]:
        found = take_by_row(compiler, sequence, _middle(low, high))
        return [*_halved(low, high, found, values, right)[:2], sequence, values]

    return hlo.loop(shape_of(sequence)[1].bit_length(), halve, [*ends, sequence, values])[0]


def _levels(size: int) -> Iterator[list[tuple[int, int]]]:
    """Yields the spans that a search can be in before each step, and after the last."""
    spans = [(0, size)]
    for _ in range(size.bit_length()):
        yield spans
        middles = [(start, (start + stop) // 2, stop) for start, stop in spans]
        spans = [half for a, b, c in middles for half in ((a, b), (min(b + 1, c), c))]
    yield spans


def _middles(compiler: Compiler, sequence: Op, like: Op) -> Iterator[Op]:
    """Yields the elements that each step can reach."""
    size = shape_of(sequence)[1]
    for spans in list(_levels(size))[:-1]:
        middles = [min((start + stop) // 2, size - 1) for start, stop in spans]
        yield take(compiler, sequence, 1, constant(like, middles))


def _by_levels(compiler: Compiler, sequence: Op, values: Op, ends: list[Op], right: bool) -> Op:
    """Looks only among the elements that a step can reach, so each is a candidate once."""
    low, high = ends
    chosen = hlo.full_like(low, 0)
    for middles in _middles(compiler, sequence, low):
        found = take_by_row(compiler, middles, chosen)
        low, high, goes_up = _halved(low, high, found, values, right)
        chosen += chosen + goes_up.cast(dtype_of(chosen))
    return low


def _by_one_index(compiler: Compiler, sequence: Op, values: Op, ends: list[Op], right: bool) -> Op:
    """Keeps the row and the path in one number, so the CPU device makes one pass for each step."""
    (rows, size), count = shape_of(sequence), math.prod(shape_of(values))
    path = hlo.iota(values, 0, index_dtype(2 * rows * size)).reshape([count])
    flat = values.reshape([count])
    for middles in _middles(compiler, sequence, path):
        middles = stored(compiler, middles.reshape([math.prod(shape_of(middles))]), 1)
        path = stored(compiler, path)
        found = take(compiler, middles, 0, path)
        path += path + _goes_up(found, flat, right).cast(dtype_of(path))
    *_, leaves = _levels(size)
    starts = constant(path, [start for start, _ in leaves])
    return take(compiler, starts, 0, stored(compiler, path) & constant(path, len(leaves) - 1))


def search_sorted(compiler: Compiler, sequence: Op, values: Op, right: bool, index_type: str) -> Op:
    """Halves as CPU does, so that NaN and an unsorted sequence give its answer too."""
    *batch, size = shape_of(sequence)
    rows, shape = math.prod(batch), shape_of(values)
    values = values.reshape([rows, math.prod(shape) // rows])
    ends = [full(values, end, shape_of(values), index_dtype(rows, size)) for end in (0, size)]
    search = _in_a_loop
    if compiler.is_accelerator and size <= MOST_CANDIDATES:
        search = _by_levels
    elif compiler.is_one_cpu and size <= min(MOST_CANDIDATES, shape_of(values)[1]):
        search = _by_one_index if math.prod(shape) >= _MANY_VALUES else search
    found = search(compiler, sequence.reshape([rows, size]), values, ends, right)
    return found.reshape(shape).cast(index_type)


def counts(compiler: Compiler, chosen: Op, bins: int) -> Op:
    """Counts how often each bin is chosen. A number that is no bin is left out."""
    size = math.prod(shape_of(chosen))
    chosen, counter = chosen.cast(index_dtype(bins)).reshape([1, size]), index_dtype(size)
    zeros, ones = full(chosen, 0, [1, bins], counter), full(chosen, 1, [1, size], counter)
    return scatter_by_row(compiler, zeros, chosen, ones).reshape([bins])


def histogram(compiler: Compiler, input: Op, low: Op, high: Op, bins: int) -> Op:
    chosen = ((input - low) * constant(input, bins) / (high - low)).cast(index_dtype(bins))
    chosen = where((input >= low) & (input <= high), chosen.min(constant(chosen, bins - 1)), -1)
    return counts(compiler, chosen, bins).cast(dtype_of(input))
