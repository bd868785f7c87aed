"""Division, for operands of one shape and type."""

from .._xla.targets import Compiler
from .builder.hlo import Op, constant, dtype_of, full_like, is_integral


def _is_past_zero(rest: Op, divisor: Op) -> Op:
    """Whether a truncated quotient is above the floored one."""
    zero = constant(rest, 0)
    return (rest != zero) & ((rest < zero) ^ (divisor < zero))


def trunc_divide(dividend: Op, divisor: Op) -> Op:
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
    rest = _quick_rest(compiler, dividend, divisor)
    excess = _is_past_zero(rest, divisor).cast(dtype_of(rest))
    if is_integral(dtype_of(rest)):
        return dividend / divisor - excess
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
