"""Random draws."""

import math

from .barrier import stored
from .hlo import Op, constant, full, iota, shape_of


def _scrambled(bits: Op) -> Op:
    """The finalizer of MurmurHash3."""
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
        bits = (bits ^ (bits / constant(bits, 1 << shift))) * constant(bits, factor)
    return bits


def race(weights: Op, seeds: Op) -> Op:
    """Returns keys whose order is that of draws without replacement.

    It hashes each position with two random seeds: stock's generator takes ten times as long on CPU.
    """
    bits = iota(full(weights, 0, [math.prod(shape_of(weights))]), 0, "u32")
    for which in range(2):
        bits = _scrambled(bits ^ seeds.slice_in_dim(which, which + 1, 0).reshape([]).cast("u32"))
    uniform = bits.cast("f32").reshape(shape_of(weights))
    uniform = (uniform + constant(uniform, 0.5)) * constant(uniform, 2**-32 * (1 - 2**-23))
    return weights.log().cast("f32") - (-stored((-uniform).log1p())).log()
