"""torch_xla's scan, with second derivatives, in inference mode and in eager mode."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch_xla.experimental import scan

from .._errors import StatusCode, python_error
from .._execution import placeholders
from .._xla import runtime
from .._xla.patches import Function, always, outside_dynamo, patch

_IS_RANDOM = "expected a function that draws no random numbers, for a second derivative."
# Stock keeps a pure function's graphs by their shapes and by the partitioner's address. So each
# other thing that they depend on gets a partitioner of its own, which lives as long as they do.
_partitioners = weakref.WeakKeyDictionary[Function, dict[Hashable, Function]]()


class _Backward(functools.partial[Any]):
    """Stock's backward of one step, with the step itself."""

    step: Function


@patch(scan, "value_and_grad_partitioned", when=always)
@outside_dynamo  # It would take the stand-ins on which a step is traced for a graph's inputs.
def trace(
    stock: Function,
    fn: Function,
    init: Any,
    xs: Any,
    partition_fn: Function = scan.default_partition,
    is_fn_pure: bool = True,
) -> tuple[Function, Function, Function]:
    is_grad_enabled = torch.is_grad_enabled()
    if is_fn_pure:
        autocast = torch.is_autocast_enabled("xla") and torch.get_autocast_dtype("xla")
        variant = partition_fn, autocast, *(x.requires_grad for x in pytree.tree_leaves(xs))
        variants = _partitioners.setdefault(fn, {})
        partition_fn = variants.setdefault(variant, functools.partial(partition_fn))
    # AOTAutograd refuses the gradient of a subclass, such as a result of `mark_sharding`'s.
    init, xs = pytree.tree_map(lambda x: getattr(x, "global_tensor", x), (init, xs))
    # It differentiates the step, wanted or not.
    with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled):
        forward, alias_input, stocks_backward = stock(fn, init, xs, partition_fn, is_fn_pure)
    backward = _Backward(stocks_backward)
    backward.step = fn
    return forward, alias_input, backward


@patch(scan, "_scan_impl_pytree", when=always)
@outside_dynamo
def as_one_op(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    return placeholders.trace_as_one_op("scan", lambda: stock(*args, **kwargs))


def _unrolled(step: Function, init: Any, xs: Any) -> list[Tensor]:
    carry, ys = init, []
    for turn in range(len(pytree.tree_leaves(xs)[0])):
        carry, y = step(carry, pytree.tree_map(lambda x, turn=turn: x[turn], xs))
        ys.append(y)
    stacked = pytree.tree_map(lambda *y: None if y[0] is None else torch.stack(y), *ys)
    return pytree.tree_leaves((carry, stacked))


def _pulled_back(
    outputs: Sequence[Tensor | None], inputs: Sequence[Tensor], weights: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Returns the gradient of each input that has one, as a result that can be differentiated."""
    pairs = [
        (output, weight)
        for output, weight in zip(outputs, weights, strict=True)
        if output is not None and weight is not None and output.requires_grad
    ]
    wanted = [each for each in inputs if each.requires_grad]
    if not pairs or not wanted:
        return [None] * len(inputs)
    ends, given = zip(*pairs, strict=True)
    found = iter(torch.autograd.grad(ends, wanted, given, create_graph=True, allow_unused=True))
    return [next(found) if each.requires_grad else None for each in inputs]


class _Gradients(torch.autograd.Function):
    """Stock's gradients of a scan. To differentiate those, it runs the steps one by one."""

    @staticmethod
    def forward(
        context: Any,
        compute: Callable[[], list[Tensor | None]],
        again: Callable[[list[Tensor]], list[Tensor | None]],
        *tensors: Tensor,
    ) -> tuple[Tensor | None, ...]:
        context.again = again
        context.save_for_backward(*tensors)
        return tuple(compute())

    @staticmethod
    def backward(context: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
        seed = runtime.random_state()
        with torch.enable_grad():
            # As copies, the tensors are told apart even if one descends from another.
            tensors = [each.clone() for each in context.saved_tensors]
            gradients = context.again(tensors)
            if runtime.random_state() != seed:
                raise python_error("scan", _IS_RANDOM, StatusCode.UNIMPLEMENTED)
            return None, None, *_pulled_back(gradients, tensors, weights)


@patch(scan.Scan, "backward", when=lambda *args, **kwargs: torch.is_grad_enabled())
def backward(stock: Function, context: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
    """Stock's gradients are constants to autograd."""
    if not isinstance(context._backward, _Backward):
        return stock(context, *weights)
    step, saved = context._backward.step, scan._load_from_context(context)
    inputs, structure = pytree.tree_flatten((saved["init"], saved["xs"]))
    count, has_weight = len(inputs), [weight is not None for weight in weights]

    def again(tensors: list[Tensor]) -> list[Tensor | None]:
        outputs = _unrolled(step, *pytree.tree_unflatten(tensors[:count], structure))
        given = iter(tensors[count:])
        its_weights = [next(given) if has_one else None for has_one in has_weight]
        return _pulled_back(outputs, tensors[:count], its_weights)

    gradients = _Gradients.apply(
        lambda: stock(context, *weights)[-count:],
        again,
        *inputs,
        *(weight for weight in weights if weight is not None),
    )
    return *[None] * (len(context.needs_input_grad) - count), *gradients
