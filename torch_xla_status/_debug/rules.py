"""What checked() requires of the values that each op is given.

A rule takes the op's outputs and then its arguments by position, and yields checks.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .._lowerings.hlo import Op, constant, dtype_of, shape_of
from .ledger import Check

Checks = Iterator[Check]
Rule = Callable[..., Checks]

RULES: dict[str, Rule] = {}


def _rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update({f"aten::{op}": rule for op in ops})
        return rule

    return register


def _outside(low: int, high: int, ignored: int | None, indices: Op) -> tuple[Op, Op]:
    indices = indices.cast("s64")
    bad = (indices < constant(indices, low)) | (indices > constant(indices, high))
    return (bad if ignored is None else bad & (indices != constant(indices, ignored))), indices


def _in_range(
    name: str,
    indices: Tensor,
    size: int,
    builtin: type[Exception] = IndexError,
    wraps: bool = False,
    ignored: int | None = None,
) -> Check:
    low = -size if wraps else 0
    also = "" if ignored is None else f" or `ignore_index` ({ignored})"
    message = f"expected {name} to be in range [{low}, {size - 1}]{also}, got {{}}"
    return Check(_outside, (low, size - 1, ignored), [indices], message, builtin)


def _size(input: Tensor, dim: int) -> int:
    return input.shape[dim] if input.dim() else 1


@_rule("embedding", "embedding_bag", "embedding_bag.padding_idx")
def embedding(_: Any, weight: Tensor, indices: Tensor, *rest: Any) -> Checks:
    yield _in_range("every index", indices, _size(weight, 0))


@_rule("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(_: Any, input: Tensor, target: Tensor, weight: Any, mode: int, ignored: int) -> Checks:
    yield _in_range("`target`", target, input.shape[min(input.dim() - 1, 1)], ignored=ignored)


@_rule(
    *("gather", "scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce"),
    *("scatter_add", "scatter_reduce.two"),
)
def gather(_: Any, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Checks:
    yield _in_range("`index`", index, _size(input, dim), RuntimeError)


@_rule("index_select", "index_add", "index_copy")
def index_select(_: Any, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Checks:
    yield _in_range("`index`", index, _size(input, dim))


@_rule("index_fill_.int_Scalar", "index_fill_.int_Tensor")
def index_fill(_: Any, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Checks:
    yield _in_range("`index`", index, _size(input, dim), wraps=True)


@_rule("take", "put_")
def take(_: Any, input: Tensor, index: Tensor, *rest: Any) -> Checks:
    yield _in_range("`index`", index, input.numel(), wraps=True)


@_rule("index.Tensor", "index_put_", "_index_put_impl_")
def index(_: Any, input: Tensor, indices: list[Tensor | None], *rest: Any) -> Checks:
    dim = 0
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            dim += index.dim()
            continue
        if index is not None:
            yield _in_range(f"the index of dimension {dim}", index, input.shape[dim], wraps=True)
        dim += 1


@_rule("one_hot")
def one_hot(_: Any, labels: Tensor, classes: int) -> Checks:
    if classes > 0:
        yield _in_range("every class", labels, classes, RuntimeError)
    else:
        yield Check(_outside, (0, 2**63 - 1, None), [labels], "expected no negative class, got {}")


@_rule("max_unpool2d", "max_unpool3d")
def max_unpool(_: Any, input: Tensor, indices: Tensor, size: list[int], *rest: Any) -> Checks:
    if 0 not in size:
        yield _in_range("`indices`", indices, math.prod(size), RuntimeError)


def _is_zero(divisor: Op) -> tuple[Op, Op]:
    return divisor == constant(divisor, 0), divisor


@_rule(
    *("div.Tensor_mode", "floor_divide"),
    *("remainder.Tensor", "remainder.Scalar", "fmod.Tensor", "fmod.Scalar"),
)
def integer_division(outputs: Sequence[Tensor], _: Any, divisor: Any, *rest: Any) -> Checks:
    is_integer = not (outputs[0].is_floating_point() or outputs[0].is_complex())
    if is_integer and outputs[0].numel() and (torch.is_tensor(divisor) or divisor == 0):
        message = "expected a non-zero integer divisor, got {} (ZeroDivisionError)"
        yield Check(_is_zero, (), [torch.as_tensor(divisor)], message)


def _not_between(low: float, high: float, values: Op) -> tuple[Op, Op]:
    bad = (values < constant(values, low)) | (values > constant(values, high))
    return bad | (values != values), values


def _probability(name: str, values: Tensor) -> Check:
    return Check(_not_between, (0, 1), [values], f"expected {name} to be in range [0, 1], got {{}}")


@_rule("bernoulli")
def bernoulli(_: Any, input: Tensor, *rest: Any) -> Checks:
    yield _probability("every probability", input)


@_rule("bernoulli_.Tensor")
def bernoulli_(_: Any, input: Tensor, probabilities: Tensor, *rest: Any) -> Checks:
    yield _probability("every probability", probabilities)


@_rule("binary_cross_entropy")
def binary_cross_entropy(_: Any, input: Tensor, target: Tensor, *rest: Any) -> Checks:
    yield _probability("`input`", input)
    yield _probability("`target`", target)


@_rule("multinomial")
def multinomial(_: Any, weights: Tensor, *rest: Any) -> Checks:
    message = "expected every probability to be finite and non-negative, got {}"
    yield Check(_not_between, (0, torch.finfo(weights.dtype).max), [weights], message)
    message = "expected each distribution to have a positive sum, got {}"
    yield Check(_is_zero, (), [weights.sum(-1)], message)


@_rule("normal.float_Tensor", "normal.Tensor_Tensor")
def normal(_: Any, mean: Any, std: Tensor, *rest: Any) -> Checks:
    yield Check(_not_between, (0, math.inf), [std], "expected `std` to be non-negative, got {}")


def _flagged(flags: Op, numbers: Op) -> tuple[Op, Op]:
    return flags, numbers


def _matrices(bad: Tensor, input: Tensor, expected: str) -> Check:
    """`bad` flags elements of a result. A matrix that came in with inf or NaN is not at fault."""
    flags = (bad.flatten(-2).any(-1) & input.isfinite().flatten(-2).all(-1)).flatten()
    numbers = torch.arange(len(flags), device=flags.device)
    message = f"expected {expected}, but matrix {{}} of the batch is not"
    return Check(_flagged, (), [flags, numbers], message, torch.linalg.LinAlgError)


@_rule("inverse")
def inverse(outputs: Sequence[Tensor], input: Tensor, *rest: Any) -> Checks:
    # XLA's inverse of a singular matrix may well be finite, but it does not undo the matrix.
    identity = torch.eye(input.shape[-1], dtype=input.dtype, device=input.device)
    undoes = (input @ outputs[0] - identity).abs() < 1 / (2 * input.shape[-1])
    yield _matrices(~undoes, input, "invertible matrices")


@_rule("cholesky")
def cholesky(outputs: Sequence[Tensor], input: Tensor, *rest: Any) -> Checks:
    yield _matrices(~outputs[0].isfinite(), input, "positive-definite matrices")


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
