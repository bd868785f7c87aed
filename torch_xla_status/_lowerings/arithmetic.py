"""Division, for operands of one shape and type."""

from .._xla.targets import Compiler
from .builder.hlo import Op, constant, dtype_of, full_like, is_integral, where

# Each round of a long division is this much too low, which is more than a TPU's error in f32.
_SHORTFALL = 2**-14
_ROUNDS = 5


def _is_past_zero(rest: Op, divisor: Op) -> Op:
    """Whether a truncated quotient is above the floored one."""
    zero = constant(rest, 0)
    return (rest != zero) & ((rest < zero) ^ (divisor < zero))


def _long_division(dividend: Op, divisor: Op) -> Op:
    """Divides s64 by estimates in f32. It counts below zero, which has room for any magnitude."""
    zero = constant(dividend, 0)
    rest, by = (where(op > zero, -op, op) for op in (dividend, divisor))
    inverse = constant(by, 1 - _SHORTFALL, "f32") / by.cast("f32")
    quotient = full_like(rest, 0)
    for _ in range(_ROUNDS):
        estimate = (rest.cast("f32") * inverse).cast("s64")
        quotient, rest = quotient + estimate, rest - estimate * by
    quotient += (rest <= by).cast("s64")
    return where((dividend < zero) ^ (divisor < zero), -quotient, quotient)


def trunc_divide(compiler: Compiler, dividend: Op, divisor: Op) -> Op:
    if compiler.is_accelerator and dtype_of(dividend) == "s64":
        return _long_division(dividend, divisor)
    return dividend / divisor


def _quick_rest(compiler: Compiler, dividend: Op, divisor: Op) -> Op:
    """The CPU device calls fmod for each element. This is exact wherever a quotient can tell."""
    if dtype_of(dividend) != "f32" or not compiler.is_one_cpu:
        return dividend % divisor
    wide, by = dividend.cast("f64"), divisor.cast("f64")
    quotient, zero = wide / by, constant(wide, 0)
    whole = (quotient < zero).select(quotient.ceil(), quotient.floor())
    return (whole == zero).select(dividend, (wide - whole * by).cast("f32"))


def floor_divide(compiler: Compiler, dividend: Op, divisor: Op) -> Op:
    if is_integral(dtype_of(dividend)):
        whole = trunc_divide(compiler, dividend, divisor)
        return whole - _is_past_zero(dividend - whole * divisor, divisor).cast(dtype_of(whole))
    rest = _quick_rest(compiler, dividend, divisor)
    excess = _is_past_zero(rest, divisor).cast(dtype_of(rest))
    # The plain quotient may round up to a whole number: 1 / 0.1 is 10, and 1 // 0.1 is 9.
    zero, plain = constant(rest, 0), dividend / divisor
    nearly_whole = (dividend - rest) / divisor - excess
    whole = nearly_whole.floor()
    whole = whole + (nearly_whole - whole > constant(rest, 0.5)).cast(dtype_of(rest))
    whole = (whole == zero).select(plain * zero, whole)  # With the quotient's sign.
    return (divisor == zero).select(plain, whole)


def remainder(dividend: Op, divisor: Op) -> Op:
    rest = dividend % divisor
    return _is_past_zero(rest, divisor).select(rest + divisor, rest)


def lerp(start: Op, end: Op, weight: Op) -> Op:
    """Steps from the nearer end, so that both ends are met exactly."""
    half, span = full_like(weight, 0.5), end - start
    is_near_start = (weight < half) & (weight > -half)
    return is_near_start.select(start + weight * span, end - span * (constant(weight, 1) - weight))
