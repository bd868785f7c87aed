"""Running sums and products of integers, and running extremes."""

import math
import operator
from collections.abc import Callable, Sequence

from .._xla.targets import Compiler
from .builder import hlo
from .builder.barrier import stored
from .builder.hlo import Op, constant, full, index_dtype, move_dim, pad, row_at, shape_of, where
from .builder.indexed import take_by_row

Arrays = Sequence[Op]


def _by_doubling(combine: Callable[[Arrays, Arrays], Arrays], arrays: Arrays, dim: int) -> Arrays:
    """Scans with no loop and no window: each pass joins a run with the one before it."""
    size = shape_of(arrays[0])[dim]
    positions = hlo.iota(arrays[0], dim, index_dtype(size))
    for run in (1 << turn for turn in range((size - 1).bit_length())):
        joined = combine([pad(op, 0, {dim: (run, -run, 0)}) for op in arrays], arrays)
        has_earlier = positions >= constant(positions, run)
        arrays = [where(has_earlier, *pair) for pair in zip(joined, arrays, strict=True)]
    return arrays


def running_total(input: Op, dim: int, multiplies: bool, long: str) -> Op:
    combine = operator.mul if multiplies else operator.add
    return _by_doubling(lambda old, new: [combine(*old, *new)], [input.cast(long)], dim)[0]


def _stays(old: Op, new: Op, largest: bool) -> Op:
    return (new >= old if largest else new <= old) | (new != new)


def _scan(values: Op, largest: bool) -> list[Op]:
    """Walks down the first dimension."""

    def advance(turn: Op, best: Op, index: Op, values: Op, bests: Op, indices: Op) -> list[Op]:
        new = row_at(values, turn)
        stays = _stays(best, new, largest)
        best, index = where(stays, new, best), where(stays, turn.broadcast(shape_of(new)), index)
        bests, indices = hlo.with_row(bests, turn, best), hlo.with_row(indices, turn, index)
        return [best, index, values, bests, indices]

    first = row_at(values, constant(values, 0, "s32"))
    results = hlo.full_like(values, 0), full(values, 0, shape_of(values), "s32")
    start = [first, full(values, 0, shape_of(first), "s32"), values, *results]
    return hlo.loop(shape_of(values)[0], advance, start)[-2:]


def running_extreme(
    compiler: Compiler, input: Op, dim: int, largest: bool, index_type: str
) -> tuple[Op, Op]:
    """Keeps NaN and the last of equal values."""

    def later_extreme(old: Arrays, new: Arrays) -> Arrays:
        stays = _stays(old[0], new[0], largest)
        return [where(stays, *pair) for pair in zip(new, old, strict=True)]

    dtype = hlo.dtype_of(input)
    values = input.cast("u8") if dtype == "pred" else input
    if compiler.is_accelerator:
        positions = hlo.iota(input, dim, index_dtype(shape_of(input)[dim]))
        values, indices = _by_doubling(later_extreme, [values, positions], dim)
    else:
        values, indices = _in_blocks(compiler, values, dim, largest)
    return values.cast(dtype), indices.cast(index_type)


def _in_blocks(compiler: Compiler, input: Op, dim: int, largest: bool) -> tuple[Op, Op]:
    """Scans blocks side by side, and then their last elements: two loops of the length's root."""
    values = move_dim(input.cast(hlo.widened(hlo.dtype_of(input))), dim, 0)
    size, *others = shape_of(values)
    length = math.isqrt(size - 1) + 1
    count, width = -(-size // length), math.prod(others)
    # Rows whose distance is a power of two would evict each other from the cache in a transpose.
    used, width = width, width + 16 * (width % 256 == 0 and dim > 0 and compiler.is_one_cpu)
    edges = {0: (0, -size % length, 0), 1: (0, width - used, 0)}
    rows = pad(values.reshape([size, used]), 0, edges)
    bests, indices = _scan(rows.reshape([count, length, width]).transpose([1, 0, 2]), largest)
    indices, block = indices.cast(index_dtype(size)), hlo.iota(indices, 1, index_dtype(size))
    indices += block * constant(block, length)

    last = constant(values, length - 1, "s32")
    ends, winners = _scan(row_at(bests, last), largest)
    by_column = move_dim(row_at(indices, last), 0, 1), move_dim(winners, 0, 1)
    end_indices = move_dim(take_by_row(compiler, *by_column), 0, 1)
    shifted = (pad(end, 0, {0: (1, -1, 0)}) for end in (ends, end_indices))
    before = [stored(compiler, end).broadcast([length]) for end in shifted]
    stays = (block == constant(block, 0)) | _stays(before[0], bests, largest)

    def joined(own: Op, earlier: Op) -> Op:
        blocks = stored(compiler, where(stays, own, earlier).transpose([1, 0, 2]))
        rows = blocks.reshape([count * length, width]).slice([0, 0], [size, used])
        return stored(compiler, move_dim(rows.reshape([size, *others]), 0, dim))

    return joined(bests, before[0]), joined(indices, before[1])
