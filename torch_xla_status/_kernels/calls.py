"""Adds a traced JAX function to the graph as one node, with JAX's own gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch_xla.core import xla_builder as xb

from .. import _C
from .._debug.observing.binding_ops import add_computation
from .._errors import StatusCode, StatusError, python_error
from .._xla.gradients import needs_gradient
from .._xla.patches import Function, always, outside_dynamo, patch
from . import tracing
from .tracing import Traced


def add_to_graph(traced: Traced, tensors: list[Tensor]) -> Sequence[Tensor]:
    if not traced.stage.jaxpr.out_avals:
        return []
    if not tensors:  # Stock's node takes its device from an operand.
        raise python_error(traced.op, "expected at least 1 tensor among the arguments.")
    return add_computation("xla::jax_func", tensors, traced.computation)


def _pullback(traced: Traced) -> Function:
    """Returns a function of the inputs, their positions that need a gradient, and the outputs'."""
    import jax
    from jax.extend.core import jaxpr_as_fun

    def pullback(inputs: list[Any], wanted: list[int], gradients: dict[int, Any]) -> list[Any]:
        def function(varied: dict[int, Any]) -> dict[int, Any]:
            given = [varied.get(i, each) for i, each in enumerate(inputs)]
            outputs = jaxpr_as_fun(traced.stage.jaxpr)(*given)
            return {i: outputs[i] for i in gradients}

        _, vjp = jax.vjp(function, {i: inputs[i] for i in wanted})
        # PyTorch's complex gradients are the conjugates of JAX's.
        (results,) = vjp({i: each.conj() for i, each in gradients.items()})
        return [results[i].conj() if i in results else None for i in range(len(inputs))]

    return traced.derived.setdefault("pullback", pullback)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, traced: Traced, run: Function, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.traced = traced
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return tuple(run(traced, list(tensors)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        op = ctx.traced.op
        wanted = [i for i, is_needed in enumerate(ctx.needs_input_grad[2:]) if is_needed]
        given = {i: each for i, each in enumerate(gradients) if each is not None}
        arguments = list(ctx.saved_tensors), wanted, given
        try:
            traced, tensors = tracing.trace(op, _pullback(ctx.traced), arguments, {})
        except StatusError:
            raise
        except Exception as error:
            detail = (
                "expected no backward through this function, which JAX cannot differentiate. "
                "Give it a gradient with jax.custom_vjp, or detach its inputs."
            )
            raise python_error(op, detail, StatusCode.UNIMPLEMENTED) from error
        return None, None, *traced.results.unflatten(call(traced, tensors))


def call(traced: Traced, tensors: list[Tensor], run: Function = add_to_graph) -> Sequence[Tensor]:
    """Returns the function's results as a flat sequence."""
    for each in tensors:
        if each.device.type != "xla":
            found = f"{_C.describe(each)} on {each.device}"
            raise python_error(traced.op, f"expected tensors on the xla device, got {found}.")
    if needs_gradient(tensors):
        return _Differentiable.apply(traced, run, *tensors)
    return run(traced, tensors)


@outside_dynamo
def call_function(op: str, function: Function, *args: Any, **kwargs: Any) -> Any:
    traced, tensors = tracing.trace(op, function, args, kwargs)
    return traced.results.unflatten(call(traced, tensors))


def _has_no_torchax_tensor(*args: Any, **kwargs: Any) -> bool:
    """Inside `assume_pure`, stock hands the call to torchax."""
    leaves = pytree.tree_leaves((args, kwargs))
    return not any(type(each).__module__.startswith("torchax.") for each in leaves)


@patch(xb, "call_jax", when=_has_no_torchax_tensor, is_imported_by_name=True)
@outside_dynamo
def call_jax(
    stock: Function,
    /,
    jax_func: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    name: str | None = None,
    override_hash: Any = None,
) -> Any:
    """Stock keeps one structure of results for all calls of a function, and never drops one.

    https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/core/xla_builder.py#L916
    """
    traced, tensors = tracing.trace("call_jax", jax_func, tuple(args), kwargs or {}, override_hash)
    return traced.results.unflatten(call(traced, tensors))


@patch(xb, "_jax_to_xla_computation_cache_elements", when=always)
def count_traces(stock: Function) -> int:
    return stock() + len(tracing.cache)
