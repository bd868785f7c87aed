"""Elementary and special functions that XLA lacks, for floats of one shape and type."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from .builder.hlo import Op, absolute, constant, dtype_of, full_like, total, where

_INF = math.inf
# The Bernoulli numbers B2, B4, and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
# From here on, the asymptotic series of the gamma functions have all the digits of f64.
_FAR = 10


def _is(op: Op, value: float) -> Op:
    return op == constant(op, value)


def _polynomial(x: Op, coefficients: Sequence[float]) -> Op:
    result = full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + constant(x, coefficient)
    return result


@functools.lru_cache(maxsize=64)
def _coefficients(function: Callable[[torch.Tensor], torch.Tensor], is_double: bool) -> list[float]:
    def values(x: np.ndarray) -> np.ndarray:
        return np.array(function(torch.tensor(x, device="cpu")).tolist())

    series = np.polynomial.Chebyshev.interpolate(values, 40)
    series = series.trim(abs(series.coef[0]) * (2e-15 if is_double else 1e-8))
    return list(series.convert(kind=np.polynomial.Polynomial).coef)


def _fitted(function: Callable[[torch.Tensor], torch.Tensor], x: Op) -> Op:
    """Evaluates a function that is smooth on [-1, 1], by a polynomial through its f64 values."""
    return _polynomial(x, _coefficients(function, dtype_of(x) == "f64"))


def has_sign_bit(x: Op) -> Op:
    bits = x.bitcast(dtype_of(x).replace("f", "s"))
    return bits < constant(bits, 0)


def copysign(magnitude: Op, sign: Op) -> Op:
    return where(has_sign_bit(sign), -absolute(magnitude), absolute(magnitude))


def fmax(left: Op, right: Op) -> Op:
    return where((left < right) | (left != left), right, left)


def fmin(left: Op, right: Op) -> Op:
    return where((left > right) | (left != left), right, left)


def hypot(left: Op, right: Op) -> Op:
    left, right = absolute(left), absolute(right)
    large, small = where(left > right, left, right), where(left > right, right, left)
    ratio = where(large == small, 1, small / large)
    length = large * (ratio * ratio + constant(ratio, 1)).sqrt()
    return where(_is(left, _INF) | _is(right, _INF), _INF, length)


def logaddexp(left: Op, right: Op, base: float = math.e) -> Op:
    unit = constant(left, math.log(base))
    distance = where(left == right, 0, absolute(left - right))
    return where(left > right, left, right) + (-distance * unit).exp().log1p() / unit


def exp2(x: Op) -> Op:
    """Builds the whole power from its bits, in two halves, so that it is exact."""
    digits, bias = (52, 1023) if dtype_of(x) == "f64" else (23, 127)
    limit = constant(x, 2 * bias - 2)
    whole = (x + constant(x, 0.5)).floor().clamp(-limit, limit)
    half = (whole * constant(x, 0.5)).floor()

    def power(exponent: Op) -> Op:
        bits = (exponent + constant(x, bias)).cast(dtype_of(x).replace("f", "s"))
        return (bits << constant(bits, digits)).bitcast(dtype_of(x))

    return ((x - whole) * constant(x, math.log(2))).exp() * power(half) * power(whole - half)


def sinc(x: Op) -> Op:
    angle = x * constant(x, math.pi)
    return where(_is(x, 0), 1, angle.sin() / angle)


def _angle_from_nearest_integer(x: Op) -> Op:
    return (x - (x + constant(x, 0.5)).floor()) * constant(x, math.pi)


def _lgamma_near_two(t: torch.Tensor) -> torch.Tensor:
    return torch.where(t == 0, 0.5 - np.euler_gamma / 2, (2 + t / 2).lgamma() / t)


def _sinc_of_half(t: torch.Tensor) -> torch.Tensor:
    return torch.sinc(t / 2)


def lgamma(x: Op) -> Op:
    """Has no sine and no log1p, which the CPU device would call for each element."""
    one, half = constant(x, 1), constant(x, 0.5)
    y = absolute(x)
    # Small arguments step to within 0.5 of 2, so that the zeros at 1 and 2 keep their digits.
    whole = (y + half).floor()
    rest = y - whole
    factors = [where(whole > constant(x, k), rest + constant(x, k), 1) for k in range(2, _FAR)]
    steps_up, steps_down = where(whole < one, y * (y + one), y), math.prod(factors, start=one)
    steps = where(whole > one, steps_down, steps_up).log()
    near = (rest + rest) * _fitted(_lgamma_near_two, rest + rest)
    near += where(whole > one, steps, -steps)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    far = (y - half) * (y.log() - one) + constant(x, math.log(2 * math.pi) / 2 - 0.5)
    positive = where(y < constant(x, _FAR), near, far + _polynomial(one / (y * y), terms) / y)
    sine_over_pi = absolute(rest) * _fitted(_sinc_of_half, rest + rest)
    reflected = -sine_over_pi.log() - y.log() - positive
    result = where(x < constant(x, 0), where(y == y.floor(), _INF, reflected), positive)
    return where(_is(y, _INF), _INF, result)


def _power(x: Op, exponent: int) -> Op:
    return math.prod([x] * exponent, start=full_like(x, 1))


def polygamma(x: Op, order: int) -> Op:
    one, is_negative = constant(x, 1), x < constant(x, 0)
    y = where(is_negative, one - x, absolute(x) if order else x)
    shift, factorial = _FAR + order, math.factorial(order)
    far = y + constant(x, shift)
    inverse = one / far
    terms = [
        b * math.factorial(2 * k + order - 1) / math.factorial(2 * k) / factorial
        for k, b in enumerate(_BERNOULLI, 1)
    ]
    tail = inverse * (constant(x, 0.5) + inverse * _polynomial(inverse * inverse, terms))
    tail = (tail + constant(x, 1 / order)) * _power(inverse, order) if order else tail - far.log()
    steps = (_power(one / (y + constant(x, k)), order + 1) for k in reversed(range(shift)))
    positive = total([tail, *steps]) * constant(x, (-1) ** (order + 1) * factorial)
    if order > 1:
        positive = where(_is(x, _INF), math.nan, positive)  # As on CPU.

    if order == 1:  # CPU takes the sine of a rounded angle, and so is finite at the poles.
        pi = constant(x, math.pi)
        return where(is_negative, _power(pi / (x * pi).sin(), 2) - positive, positive)

    # The reflection takes a derivative of the cotangent, which is a polynomial in it.
    derivative = np.polynomial.Polynomial([0, math.pi])
    for _ in range(order):
        derivative = derivative.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    cotangent = one / _angle_from_nearest_integer(x).tan()
    signed = positive * constant(x, (-1) ** order)
    reflected = signed - _polynomial(cotangent, list(derivative.coef))
    at_pole = (-1) ** (order + 1) * _INF if order else math.nan
    return where(is_negative, where(x == x.floor(), at_pole, reflected), positive)


def _shrunk(x: Op, middle: float) -> Op:
    """Maps [0, inf] to [-1, 1]."""
    return constant(x, 1) - constant(x, 2 * middle) / (x + constant(x, middle))


def _unshrunk(t: torch.Tensor, middle: float) -> torch.Tensor:
    return middle * (1 + t) / (1 - t)


def _scaled_erfcx(t: torch.Tensor) -> torch.Tensor:
    x = _unshrunk(t, 4)
    return (1 + 2 * x) * torch.special.erfcx(x)


def erfcx(x: Op) -> Op:
    y, two = absolute(x), constant(x, 2)
    positive = _fitted(_scaled_erfcx, _shrunk(y, 4)) / (constant(x, 1) + two * y)
    return where(x < constant(x, 0), two * (x * x).exp() - positive, positive)


def log_ndtr(x: Op) -> Op:
    y, half = absolute(x) * constant(x, math.sqrt(0.5)), constant(x, 0.5)
    scaled = erfcx(y) * half
    return where(x < constant(x, 0), scaled.log() - y * y, (-scaled * (-y * y).exp()).log1p())


def _bessel_series(x: Op, order: int) -> Op:
    count = 22 if dtype_of(x) == "f64" else 15
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(count)]
    half = x * constant(x, 0.5)
    return _polynomial(half * half, terms) * _power(half, order)


def _far_i0e(t: torch.Tensor) -> torch.Tensor:
    x = 16 / (t + 1)
    return torch.special.i0e(x) * x.sqrt()


def _far_i1e(t: torch.Tensor) -> torch.Tensor:
    x = 16 / (t + 1)
    return torch.special.i1e(x) * x.sqrt()


def bessel_i(x: Op, order: int, is_scaled: bool) -> Op:
    y = absolute(x)
    near = _bessel_series(y, order)
    far = _fitted(_far_i1e if order else _far_i0e, constant(x, 16) / y - constant(x, 1)) / y.sqrt()
    near, far = (near * (-y).exp(), far) if is_scaled else (near, far * y.exp())
    result = where(y < constant(x, 8), near, far)
    return where(x < constant(x, 0), -result, result) if order else result
