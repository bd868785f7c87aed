"""Batch norm, of which stock makes layer, group and instance norm too."""

from typing import Any

import torch
from torch import Tensor

from .._C import Guard, Layer, checks, methods
from .._lowerings.batch_norm import batch_norm
from .._lowerings.builder.emit import lower
from .._xla.targets import is_exporting
from ._core.precision import NARROW
from ._core.records import Op, aten, overwrite, record
from ._core.specified import statistics_only_in_training, wanted_gradients

_OPTIONAL = ("weight", "bias", "running_mean", "running_var")


def in_training(op: Op, input: Tensor, *rest: Any) -> Any:
    """Keeps the digits of values with a large mean, and an unbiased running variance."""
    *optional, training, momentum, eps = rest
    given = {name: t for name, t in zip(_OPTIONAL, optional, strict=False) if t is not None}
    running = [given[name] for name in _OPTIONAL[2:] if name in given]
    is_portable = not running and all(t.dtype == input.dtype for t in given.values())
    if not training or input.numel() == 0 or (is_portable and is_exporting()):
        return None
    saved = next(iter(given.values()), input).dtype
    results = lower(
        batch_norm,
        [input, *(t.to(input.device) for t in given.values())],
        [input.dtype, saved, saved, *(t.dtype for t in running)],
        names=tuple(given),
        momentum=momentum if running else 0,
        eps=eps,
    )
    for statistic, value in zip(running, results[3:], strict=True):
        overwrite(statistic, value)
    return results[:3]


def mixed_in_eval(op: Op, input: Tensor, *rest: Any) -> Any:
    """Gives bf16 or f16 back from f32 statistics."""
    *optional, training, _, _ = rest
    dtypes = {tensor.dtype for tensor in optional if tensor is not None}
    if training or input.dtype not in NARROW or dtypes != {torch.float32}:
        return None
    output, *saved = op(input.float(), *rest)
    return output.to(input.dtype), *saved


def narrow_backward(op: Op, grad: Tensor, input: Tensor, weight: Any, *rest: Any) -> Any:
    """Computes bf16 and f16 in f32."""
    if input.dtype not in NARROW:
        return None
    args = (arg.float() if torch.is_tensor(arg) else arg for arg in (grad, input, weight, *rest))
    dtypes = [input.dtype, *[(input if weight is None else weight).dtype] * 2]
    pairs = zip(op(*args), dtypes, strict=True)
    return tuple(None if result is None else result.to(dtype) for result, dtype in pairs)


def backward_in_eval(op: Op, *args: Any) -> Any:
    """Uses PyTorch's decomposition in eval mode."""
    training = args[7]
    return None if training else op.decomposed(*args)


# Its meta kernel is a slow decomposition that checks little.
record(
    aten.native_batch_norm.default,
    aten._native_batch_norm_legit.default,
    aten._native_batch_norm_legit.no_stats,
    checks=[checks.floating, checks.real, checks.batch_norm],
    guard=Guard.OFF,
    corrections=[in_training, mixed_in_eval],
    specified=statistics_only_in_training,
)
# Functionalization takes the running statistics for the first two results.
record(aten._native_batch_norm_legit.out, layer=Layer.FUNCTIONAL, method=methods.out_overload)
record(
    aten.native_batch_norm_backward.default,
    corrections=[narrow_backward, backward_in_eval],
    specified=wanted_gradients,
)
