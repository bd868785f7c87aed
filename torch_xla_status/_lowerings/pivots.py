"""Finds the pivot at which CPU's LU factorization of a singular matrix meets a zero."""

import math

from torch_xla.core import xla_builder as xb

from .builder import hlo
from .builder.hlo import Op, absolute, constant, full, shape_of, where

# A matrix that is conditioned better than this keeps every pivot away from zero, even in f32.
_SAFE_CONDITION = 1e4


def _sum(op: Op, dims: list[int]) -> Op:
    return hlo.reduce(op, lambda a, b: a + b, 0, dims)


def _only(chosen: Op, matrices: Op, dim: int) -> Op:
    """Returns the row or the column that is chosen."""
    return _sum(where(chosen, matrices, 0), [dim])


def _eliminate(turn: Op, last: Op, matrices: Op, info: Op) -> list[Op]:
    """Clears a column with its largest element. That element's row becomes zero too."""
    rows, columns = (hlo.iota(matrices, dim, "s32") for dim in (1, 2))
    column = _only(columns == turn, matrices, 2)
    sizes = absolute(column)
    largest = hlo.reduce(sizes, xb.Op.max, 0, [1])
    is_largest = sizes == hlo.restore_dims(largest, sizes, [1])
    candidates = where(is_largest, hlo.iota(sizes, 1, "s32"), 2**30)
    pivot_row = hlo.reduce(candidates, xb.Op.min, 2**30, [1])
    is_pivot_row = rows == hlo.restore_dims(pivot_row, rows, [1, 2])
    row = _only(is_pivot_row, matrices, 1)
    pivot = _only(hlo.iota(row, 1, "s32") == turn, row, 1)
    factors = column / hlo.restore_dims(pivot, column, [1])
    products = hlo.restore_dims(factors, matrices, [2]) * hlo.restore_dims(row, matrices, [1])
    following = turn + constant(turn, 1)
    is_first_zero = (info == constant(info, 0)) & (_sum(sizes, [1]) == constant(largest, 0))
    info = where(is_first_zero, following.broadcast(shape_of(info)), info)
    return [following, last, where(is_pivot_row, 0, matrices - products), info]


def first_zero_pivot(matrices: Op, inverses: Op) -> Op:
    """Counts from 1, and is 0 where there is none. It takes no turn if all are well conditioned."""
    *batch, size, _ = shape_of(matrices)
    dtype = hlo.widened(hlo.dtype_of(matrices))
    matrices, inverses = (
        each.cast(dtype).reshape([math.prod(batch), size, size]) for each in (matrices, inverses)
    )
    if dtype[0] != "c":  # CPU factorizes the transpose of a real matrix.
        matrices, inverses = matrices.transpose([0, 2, 1]), inverses.transpose([0, 2, 1])
    norms = [
        hlo.reduce(_sum(absolute(each), [1]), xb.Op.max, 0, [1]) for each in (matrices, inverses)
    ]
    total = _sum(absolute(inverses), [1, 2])  # A maximum may drop NaN.
    is_safe = (norms[0] * norms[1] < constant(total, _SAFE_CONDITION)) & (total == total)
    turns = where(is_safe, 0, full(total, size, shape_of(total), "s32"))
    info = hlo.full_like(turns, 0)
    state = [constant(info, 0), hlo.reduce(turns, xb.Op.max, 0, [0]), matrices, info]
    final = info.mkwhile(state, lambda turn, last, *_: turn < last, _eliminate)
    return final.get_tuple_element(3).reshape(batch)
