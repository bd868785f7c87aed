"""Gives a traced JAX function JAX's own gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import StatusCode, StatusError, python_error
from .._xla.gradients import needs_gradient
from .._xla.patches import Function
from . import calls, tracing
from .tracing import Traced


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
        return (
            None,
            None,
            *traced.results.unflatten(with_gradient(calls.add_to_graph, traced, tensors)),
        )


def with_gradient(run: Function, traced: Traced, tensors: list[Tensor]) -> Sequence[Tensor]:
    """Returns `run(traced, tensors)`, which computes the function, as one op of autograd's."""
    if needs_gradient(tensors):
        return _Differentiable.apply(traced, run, *tensors)
    return run(traced, tensors)
