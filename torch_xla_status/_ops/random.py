"""Ops that draw random numbers."""

import math
from typing import Any

import torch
from torch import Tensor

from .._C import Guard, checks
from .records import Op, aten, record
from .values import Check, Checks, is_zero, not_between, probability


def broadcast_mean(op: Op, mean: Tensor, std: Tensor, generator: Any) -> Any:
    """Broadcasts `mean` against `std`."""
    if torch.broadcast_shapes(mean.shape, std.shape) == mean.shape:
        return None
    return op(*torch.broadcast_tensors(mean, std), generator)


def input_is_probability(_: Any, input: Tensor, *rest: Any) -> Checks:
    yield probability("every probability", input)


def p_is_probability(_: Any, input: Tensor, probabilities: Tensor, *rest: Any) -> Checks:
    yield probability("every probability", probabilities)


def is_distribution(_: Any, weights: Tensor, *rest: Any) -> Checks:
    message = "expected every probability to be finite and non-negative, got {}"
    yield Check(not_between, (0, torch.finfo(weights.dtype).max), [weights], message)
    message = "expected each distribution to have a positive sum, got {}"
    yield Check(is_zero, (), [weights.sum(-1)], message)


def std_is_not_negative(_: Any, mean: Any, std: Tensor, *rest: Any) -> Checks:
    yield Check(not_between, (0, math.inf), [std], "expected `std` to be non-negative, got {}")


record(aten.bernoulli.default, checks=[checks.numeric], values=input_is_probability)
record(aten.bernoulli_.Tensor, values=p_is_probability)
record(aten.multinomial.default, values=is_distribution)
record(aten.normal.float_Tensor, values=std_is_not_negative)
# Its meta kernel promotes the two dtypes, which CPU's does not.
record(
    aten.normal.Tensor_Tensor,
    checks=[checks.floating],
    guard=Guard.OFF,
    corrections=[broadcast_mean],
    values=std_is_not_negative,
)
record(aten.uniform_.default, checks=[checks.uniform])
record(
    aten.random_.default, aten.random_.to, getattr(aten.random_, "from"), guard=Guard.AFTER_STOCK
)
record(aten.normal_.default, checks=[checks.floating_or_empty])
