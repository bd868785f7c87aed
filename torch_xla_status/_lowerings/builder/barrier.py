"""Cuts fusion on the CPU device, whose compiler repeats a cheap op in each of its readers."""

import math

from ..._xla.targets import Compiler
from .hlo import Op, constant, shape_of

# Below this many elements, repeated work costs less than a barrier.
_SMALLEST = 1 << 14


def stored(compiler: Compiler, op: Op, smallest: int = _SMALLEST) -> Op:
    """Returns `op`, written to memory before anything reads it.

    That compiler drops an optimization barrier before it fuses, so this is a loop that never turns.
    """
    if math.prod(shape_of(op)) < smallest or not compiler.is_one_cpu:
        return op
    rank = len(shape_of(op))

    def is_below_itself(array: Op) -> Op:
        first = array.slice([0] * rank, [1] * rank).reshape([]).cast("f32")
        return first < first

    def overwrite_first(array: Op) -> Op:
        zero = constant(array, 0).broadcast([1] * rank)
        return array.dynamic_update_slice(zero, [constant(array, 0, "s32")] * rank)

    return op.while_loop(is_below_itself, overwrite_first)
