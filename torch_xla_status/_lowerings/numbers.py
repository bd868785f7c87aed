"""Ops whose offset or exponent is an operand. See Note [What changes from turn to turn].

C++ calls each with its numbers as the last operand, in an array of one dimension.
"""

import math

from torch_xla.core import xla_builder as xb

from .builder import hlo
from .builder.hlo import Op, constant, dtype_of, shape_of


def _corner(array: Op, dim: int, start: Op) -> list[Op]:
    zero = constant(start, 0)
    return [start.reshape([]) if each == dim else zero for each in range(len(shape_of(array)))]


def _resized(array: Op, dim: int, size: int) -> list[int]:
    return [size if each == dim else old for each, old in enumerate(shape_of(array))]


def _window(array: Op, dim: int, start: Op, size: int) -> Op:
    return array.dynamic_slice(_corner(array, dim, start), _resized(array, dim, size))


def read_at(array: Op, start: Op, options: list[int]) -> Op:
    dim, count, step, keeps_dim = options
    span = (count - 1) * step + 1
    part = _window(array, dim, start, span).slice_in_dim(0, span, dim, step)
    return part.reshape(
        [size for each, size in enumerate(shape_of(part)) if keeps_dim or each != dim]
    )


def write_at(array: Op, part: Op, start: Op, options: list[int]) -> Op:
    dim, count, step, _ = options
    part = part.cast(dtype_of(array)).reshape(_resized(array, dim, count))
    if step > 1 and count > 1:
        gaps = {dim: (0, 0, step - 1)}
        is_written = hlo.pad(hlo.full(start, 1, shape_of(part), "pred"), 0, gaps)
        spread = hlo.pad(part, 0, gaps)
        part = is_written.select(spread, _window(array, dim, start, shape_of(spread)[dim]))
    return array.dynamic_update_slice(part, _corner(array, dim, start))


def roll(array: Op, starts: Op, options: list[int]) -> Op:
    """`options` are the dimensions. Without any, it rolls the flattened array."""
    shape = shape_of(array)
    result = array if options else array.reshape([math.prod(shape)])
    for position, dim in enumerate(each % len(shape_of(result)) for each in options or [0]):
        twice = xb.Op.concat_in_dim([result, result], dim)
        start = starts.slice([position], [position + 1])
        result = _window(twice, dim, start, shape_of(result)[dim])
    return result.reshape(shape)


def count_from(out: Op, start: Op, options: list[int]) -> Op:
    count, step = options
    offsets = hlo.count_up(start, count) * constant(start, step)
    return (offsets + start.reshape([])).cast(dtype_of(out))


def _spread(number: Op, like: Op) -> Op:
    return number.cast(dtype_of(like)).reshape([]).broadcast(shape_of(like))


def to_a_power(base: Op, exponent: Op, options: list[int]) -> Op:
    return base ** _spread(exponent, base)


def power_of(exponent: Op, base: Op, options: list[int]) -> Op:
    return _spread(base, exponent) ** exponent
