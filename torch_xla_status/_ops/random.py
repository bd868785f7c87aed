"""Ops that draw random numbers."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from .._lowerings.shuffling import order_of
from .._xla.emit import xla_type
from .._xla.targets import Compiler
from ._core import ACCELERATORS, Dtype, Guard, Layer, Op, aten, checks, on, record
from ._core.lowered import of_floats
from ._core.op import overwrite
from ._core.precision import NARROW
from ._core.values import Check, Checks, is_zero, not_between, probability

# Stock draws bf16 from 7 random bits, so its rates are multiples of one over this.
_STEPS = 128
_RATE_TOLERANCE = 2e-3  # Of the rarer outcome's rate. Rounding it to bf16 is twice as coarse.


def broadcast_mean(op: Op, mean: Tensor, std: Tensor) -> Tensor | None:
    """Broadcasts `mean` against `std`."""
    if torch.broadcast_shapes(mean.shape, std.shape) == mean.shape:
        return None
    mean, std = torch.broadcast_tensors(mean, std)
    return op(mean=mean, std=std)


# Given a generator, stock draws on the CPU, and rightly.


def bernoulli(
    op: Op, input: Tensor, generator: Generator | None, p: float | None = None
) -> Tensor | None:
    """Draws in f32, so that the rate is not rounded to the result's dtype."""
    if input.dtype in (torch.float32, torch.float64) or generator is not None:
        return None
    # Stock's narrow draws are faster, and exact for a rate such as 0.5.
    if input.dtype in NARROW and p is not None and (p * _STEPS).is_integer():
        return op.stock()
    return op(input=input.float()).to(input.dtype)


@functools.lru_cache(maxsize=256)
def _two_rates(rate: float) -> tuple[float, float]:
    """Returns the two that stock draws exactly, and whose product is the nearest to `rate`."""
    pairs = ((step, min(round(rate * _STEPS**2 / step), _STEPS)) for step in range(1, _STEPS + 1))
    first, second = min(pairs, key=lambda pair: abs(math.prod(pair) - rate * _STEPS**2))
    return first / _STEPS, second / _STEPS


def by_two_draws(op: Op, input: Tensor, p: float, generator: Generator | None) -> Tensor | None:
    """Joins two narrow draws for a finer rate, in half the memory of one in f32."""
    if input.dtype not in NARROW or generator is not None:
        return None
    rare = min(p, 1 - p)
    rates = _two_rates(rare)
    if (p * _STEPS).is_integer() or abs(math.prod(rates) - rare) > _RATE_TOLERANCE * rare:
        return bernoulli(op, input, generator, p)
    first, second = (op.stock(input=input.bfloat16(), p=rate) for rate in rates)
    return (first * second if p < 0.5 else 1 - first * second).to(input.dtype)


def bernoulli_(input: Tensor, p: Tensor, generator: Generator | None) -> Tensor | None:
    """Draws in f32, and for every element that a probability is broadcast to."""
    if (p.dtype not in NARROW and p.shape == input.shape) or generator is not None:
        return None
    return overwrite(input, p.to(input.device).expand(input.shape).bernoulli().to(input.dtype))


def dropout(
    compiler: Compiler, input: Tensor, p: float, train: bool | None
) -> tuple[Tensor, Tensor]:
    """Scales by 1 / (1 - p), and returns a mask of booleans."""
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    drawn = input.dtype if compiler.is_accelerator and input.dtype in NARROW else torch.float32
    kept = aten.bernoulli.p(torch.empty_like(input, dtype=drawn), 1 - p).bool()
    return input * kept * (0 if p == 1 else 1 / (1 - p)), kept


def rrelu(
    input: Tensor,
    noise: Tensor,
    lower: float,
    upper: float,
    training: bool,
    generator: Generator | None,
) -> Tensor | None:
    """Draws a slope for each element."""
    if not training:
        return None
    slopes = torch.empty_like(input).uniform_(lower, upper, generator=generator)
    return input * overwrite(noise, slopes.masked_fill(input > 0, 1))


def exponential_(input: Tensor, lambd: float, generator: Generator | None) -> Tensor | None:
    """Draws from both tails, which stock cuts off at a probability of 1e-5."""
    if generator is not None or not input.is_floating_point():
        return None
    wide = torch.promote_types(input.dtype, torch.float32)
    # The middle of each step of the uniform numbers is neither 0 nor 1.
    uniform = torch.rand_like(input, dtype=wide) + torch.finfo(wide).eps / 2
    return overwrite(input, (-(-uniform).log1p() / lambd).to(input.dtype))


def uniform_(input: Tensor, from_: float, to: float, generator: Generator | None) -> Tensor | None:
    """Stays below `to` in bf16 and f16, where rounding may reach it."""
    if input.dtype not in NARROW or generator is not None:
        return None
    draws = torch.empty_like(input, dtype=torch.float32).uniform_(from_, to).to(input.dtype)
    return overwrite(input, draws.masked_fill(draws == to, from_))


def empty_normal_(input: Tensor) -> Tensor | None:
    """Takes an empty tensor of integers or booleans."""
    return None if input.numel() or input.is_floating_point() or input.is_complex() else input


def multinomial(op: Op, input: Tensor) -> Tensor | None:
    """Adds up bf16 and f16 weights in f32, so that small ones are drawn too."""
    return op(input=input.float()) if input.dtype in NARROW else None


def rrelu_(input: Tensor, lower: float, upper: float, training: bool) -> Tensor | None:
    """A leaky ReLU in eval mode. In training, the CPU draws by `torch.manual_seed`."""
    return None if training else overwrite(input, F.leaky_relu(input, (lower + upper) / 2))


def randperm(
    op: Op,
    n: int,
    dtype: Dtype,
    layout: torch.layout | None,
    device: torch.device | None,
    pin_memory: bool | None,
) -> Tensor | None:
    """Follows the device's seed. Stock's has none, and draws again in each graph that needs it."""
    if n == 0 or dtype != torch.int64 or layout is not None or pin_memory:
        return None  # Stock draws these on the CPU.
    if xla_type(torch.float32) == "f32":
        keys = [torch.rand(n, dtype=torch.float32, device=device) for _ in range(3)]
    else:  # XLA_USE_BF16 leaves floats too few digits.
        keys = [torch.randint(2**31 - 1, [n], dtype=torch.int32, device=device) for _ in range(2)]
    return op.emit(order_of, keys, dtype, index_type=xla_type(dtype))


def input_is_probability(input: Tensor) -> Checks:
    yield probability("every probability", input)


def p_is_probability(p: Tensor) -> Checks:
    yield probability("every probability", p)


def is_distribution(input: Tensor) -> Checks:
    message = "expected every probability to be finite and non-negative, got {}"
    yield Check(not_between, (0, torch.finfo(input.dtype).max), [input], message)
    message = "expected each distribution to have a positive sum, got {}"
    yield Check(is_zero, (), [input.sum(-1)], message)


def std_is_not_negative(std: Tensor) -> Checks:
    yield Check(not_between, (0, math.inf), [std], "expected `std` to be non-negative, got {}")


record(
    aten.bernoulli.default,
    checks=[checks.numeric_or_empty],
    corrections=[bernoulli],
    values=input_is_probability,
)
record(aten.bernoulli.p, corrections=[on(ACCELERATORS, by_two_draws), bernoulli])
record(aten.randperm.default, corrections=[randperm])
record(aten.native_dropout.default, corrections=[dropout])
record(aten.rrelu_with_noise.default, corrections=[rrelu])
record(aten.rrelu_with_noise_.default, lowering=of_floats(rrelu_))
record(aten.exponential_.default, corrections=[exponential_])
record(aten.bernoulli_.Tensor, corrections=[bernoulli_], values=p_is_probability)
record(aten.multinomial.default, corrections=[multinomial], values=is_distribution)
record(aten.multinomial.out, checks=[checks.indices_out], layer=Layer.NONE)
record(aten.normal.float_Tensor, values=std_is_not_negative)
# Its meta kernel promotes the two dtypes, which CPU's does not.
record(
    aten.normal.Tensor_Tensor,
    checks=[checks.floating],
    guard=Guard.OFF,
    corrections=[broadcast_mean],
    values=std_is_not_negative,
)
record(aten.uniform_.default, checks=[checks.uniform], corrections=[uniform_])
record(
    aten.random_.default, aten.random_.to, getattr(aten.random_, "from"), guard=Guard.AFTER_STOCK
)
record(aten.normal_.default, checks=[checks.floating_or_empty], corrections=[empty_normal_])
