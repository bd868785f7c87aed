"""Makes a backward through a kernel that has none raise, where autograd would drop its term."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import StatusCode, python_error


def needs_gradient(arguments: Iterable[Any]) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(each, Tensor) and each.requires_grad for each in arguments
    )


def _raise(gradient: Tensor, input: Tensor, op: str, advice: str) -> Tensor:
    detail = f"expected no backward through this kernel, which has no gradient. {advice}"
    raise python_error(op, detail, StatusCode.UNIMPLEMENTED)


@functools.cache
def _missing_gradient() -> Callable[..., Tensor]:
    """torch.compile traces a backward that may never run, so the error comes from an op."""
    op = torch.library.custom_op("torch_xla_status::missing_gradient", _raise, mutates_args=())
    op.register_fake(lambda gradient, input, op, advice: torch.empty_like(input))
    return op


class _WithoutGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: str, advice: str, run: Callable[[], Any], *inputs: Tensor) -> Any:
        ctx.text, ctx.inputs = (op, advice), [(each.shape, each.dtype) for each in inputs]
        results = run()
        return results if isinstance(results, Tensor) else tuple(results)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        like = (gradient.new_empty(shape, dtype=dtype) for shape, dtype in ctx.inputs)
        return None, None, None, *(_missing_gradient()(gradient, each, *ctx.text) for each in like)


def without_gradient(op: str, advice: str, run: Callable[[], Any], arguments: Sequence[Any]) -> Any:
    """Returns `run()`, a tensor or several, as the results of an op on `arguments`."""
    if not needs_gradient(arguments):
        return run()
    inputs = [each for each in arguments if needs_gradient([each])]
    return _WithoutGradient.apply(op, advice, run, *inputs)
