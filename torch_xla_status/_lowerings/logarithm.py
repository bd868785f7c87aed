"""Logarithms that are whole numbers for the powers of their base."""

import math

from .._xla.targets import Compiler
from .builder.hlo import Op, absolute, constant, dtype_of, full_like, where

# On a TPU, by the bounds of XLA's own tests. Its logarithm is less exact than that.
_ERROR_OF_A_POWER = 48 * 2**-23


def _power(compiler: Compiler, base: int, whole: Op) -> Op:
    """The CPU device would call pow for each element. An f32's exponent has at most 8 bits."""
    if dtype_of(whole) != "f32" or not compiler.is_one_cpu:
        return full_like(whole, base) ** whole
    bits, power = absolute(whole).cast("s32"), full_like(whole, 1).cast("f64")
    for bit in (1 << place for place in range(8)):
        is_set = (bits & constant(bits, bit)) != constant(bits, 0)
        power = where(is_set, power * constant(power, float(base) ** bit), power)
    return where(whole < constant(whole, 0), constant(power, 1) / power, power).cast("f32")


def logarithm(compiler: Compiler, x: Op, base: int) -> Op:
    result = x.log() / constant(x, math.log(base))
    whole = (result + constant(x, 0.5)).floor()
    power = _power(compiler, base, whole)
    if compiler.is_accelerator and dtype_of(x) == "f32":
        is_power = absolute(power - x) < power * constant(x, _ERROR_OF_A_POWER)
        return is_power.select(whole, result)
    return (power == x).select(whole, result)
