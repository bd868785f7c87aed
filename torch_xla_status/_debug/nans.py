"""The check for the first op that makes NaN."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .._lowerings.hlo import Op, constant, dtype_of, shape_of
from .._ops.values import Check, Checks


def _has_nan(values: Op) -> Op:
    # A sum of squares is NaN only if a value is. A dot is one kernel; a reduction is several.
    flat = values.reshape([math.prod(shape_of(values))])
    flat = flat if dtype_of(flat) == "f64" else flat.cast("f32")
    total = flat @ flat
    return total != total


def _new_nan(outputs: int, *operands: Op) -> tuple[Op, Op]:
    has_nan = list(map(_has_nan, operands))
    produced = functools.reduce(operator.or_, has_nan[:outputs])
    inherited = functools.reduce(operator.or_, has_nan[outputs:], constant(produced, 0))
    return produced > inherited, produced


def first_nan(outputs: Sequence[Tensor], *args: Any) -> Checks:
    def can_be_nan(value: Any) -> bool:
        return torch.is_tensor(value) and value.is_floating_point() and value.numel() != 0

    leaves = pytree.tree_leaves(args)
    results = list(filter(can_be_nan, outputs))
    if results and not any(isinstance(leaf, float) and math.isnan(leaf) for leaf in leaves):
        operands = [*results, *filter(can_be_nan, leaves)]
        yield Check(_new_nan, (len(results),), operands, "got NaN from inputs that have none")
