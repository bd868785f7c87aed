"""Batch norm, of which stock makes layer, group and instance norm too."""

import torch
from torch import Tensor

from .. import _C
from .._lowerings.batch_norm import batch_norm, batch_norm_backward
from .._xla import runtime
from ._core import DEVICES, EXPORT, Guard, Layer, Op, Result, aten, checks, methods, on, record
from ._core.op import overwrite
from ._core.precision import NARROW
from ._core.specified import statistics_only_in_training, wanted_gradients

_OPTIONAL = ("weight", "bias", "running_mean", "running_var")


def _given(op: Op) -> dict[str, Tensor]:
    return {name: op.arguments[name] for name in _OPTIONAL if op.arguments.get(name) is not None}


def in_training(op: Op, input: Tensor, training: bool, momentum: float, eps: float) -> Result:
    """Keeps the digits of values with a large mean, and an unbiased running variance."""
    if not training or input.numel() == 0:
        return None
    given = _given(op)
    running = [tensor for name, tensor in given.items() if name.startswith("running")]
    saved = next(iter(given.values()), input).dtype
    operands = [input, *(t.to(input.device) for t in given.values())]
    # With `momentum=None`, the module passes the weight of this batch in the average so far.
    if is_changing := bool(running) and _C.has_changed(str(input.shape), str(momentum)):
        wide = torch.promote_types(input.dtype, torch.float32)
        number = torch.tensor([momentum], dtype=wide, device="cpu")
        operands.append(runtime.upload_numbers(number, input.device))
    results = op.emit_all(
        batch_norm,
        operands,
        [input.dtype, saved, saved, *(t.dtype for t in running)],
        names=tuple(given),
        momentum=None if is_changing else momentum if running else 0,
        eps=eps,
    )
    for statistic, value in zip(running, results[3:], strict=True):
        overwrite(statistic, value)
    return results[:3]


def unless_portable(op: Op, input: Tensor, training: bool, momentum: float, eps: float) -> Result:
    """Keeps an unbiased running variance, and takes mixed dtypes in training."""
    given = _given(op)
    if "running_mean" not in given and all(each.dtype == input.dtype for each in given.values()):
        return None
    return in_training(op, input, training, momentum, eps)


def through_views(
    op: Op, input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, training: bool
) -> Result:
    """Lets the new running statistics reach their views, and the tensors that they are views of.

    The schema does not say that they are written, so functionalization must be told.
    """
    if not training or running_mean is None or input.numel() == 0:
        return None
    results = op.stock()
    for statistic in running_mean, running_var:
        if statistic is not None and torch._is_functional_tensor(statistic):
            torch._functionalize_commit_update(statistic)
            torch._functionalize_sync(statistic)
    return results


def update_statistics(
    input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, momentum: float
) -> tuple[Tensor, Tensor]:
    """Updates the running statistics, which the fallback does not copy back."""
    torch.batch_norm(input, None, None, running_mean, running_var, True, momentum, 1e-5, False)
    variance, mean = torch.var_mean(input, [0, *range(2, input.dim())], correction=0)
    return mean, variance


def mixed_in_eval(op: Op, input: Tensor, training: bool) -> Result:
    """Gives bf16 or f16 back from f32 statistics."""
    dtypes = {tensor.dtype for tensor in _given(op).values()}
    if training or input.dtype not in NARROW or dtypes != {torch.float32}:
        return None
    output, *saved = op(input=input.float())
    return output.to(input.dtype), *saved


def backward_in_training(
    op: Op,
    grad_out: Tensor,
    input: Tensor,
    weight: Tensor | None,
    save_mean: Tensor | None,
    save_invstd: Tensor | None,
    train: bool,
    output_mask: list[bool],
) -> Result:
    """Leaves a sharded batch where it is, as the forward does."""
    if not train or input.numel() == 0 or save_mean is None or save_invstd is None:
        return None
    operands = [grad_out, input, save_mean, save_invstd, *([] if weight is None else [weight])]
    dtypes = [input.dtype, *[(input if weight is None else weight).dtype] * 2]
    results = op.emit_all(batch_norm_backward, [t.to(input.device) for t in operands], dtypes)
    pairs = zip(results, output_mask, strict=True)
    return tuple(result if is_wanted else None for result, is_wanted in pairs)


def narrow_backward(op: Op, input: Tensor, weight: Tensor | None) -> Result:
    """Computes bf16 and f16 in f32."""
    if input.dtype not in NARROW:
        return None
    dtypes = [input.dtype, *[(input if weight is None else weight).dtype] * 2]
    pairs = zip(op.mapped(Tensor.float), dtypes, strict=True)
    return tuple(None if result is None else result.to(dtype) for result, dtype in pairs)


def backward_in_eval(op: Op, train: bool) -> Result:
    """Uses PyTorch's decomposition in eval mode."""
    return None if train else op.decomposed()


def empty_layer_norm(
    op: Op, input: Tensor, normalized_shape: list[int], weight: Tensor | None, bias: Tensor | None
) -> Result:
    """Has gradients for an empty input, and statistics of the right shape."""
    if input.numel() > 0:
        return None
    _, like, _ = op.stock()
    rank = len(normalized_shape)
    shape = [*input.shape[:-rank], *[1] * rank]
    mean, inverse_deviation = like.new_zeros(shape), like.new_full(shape, torch.nan)
    scaled = input * (1 if weight is None else weight)
    return (scaled if bias is None else scaled + bias).to(input.dtype), mean, inverse_deviation


record(aten.native_layer_norm.default, layer=Layer.ENTRY, corrections=[empty_layer_norm])
record(aten.batch_norm.default, layer=Layer.ENTRY, corrections=[through_views])
record(aten.batch_norm_update_stats.default, layer=Layer.ENTRY, corrections=[update_statistics])
# Its meta kernel is a slow decomposition that checks little.
record(
    aten.native_batch_norm.default,
    aten._native_batch_norm_legit.default,
    aten._native_batch_norm_legit.no_stats,
    checks=[checks.floating, checks.real, checks.batch_norm],
    guard=Guard.OFF,
    corrections=[on(DEVICES, in_training), on(EXPORT, unless_portable), mixed_in_eval],
    specified=statistics_only_in_training,
)
# Functionalization takes the running statistics for the first two results.
record(aten._native_batch_norm_legit.out, layer=Layer.FUNCTIONAL, method=methods.out_overload)
record(
    aten.native_batch_norm_backward.default,
    corrections=[on(DEVICES, backward_in_training), narrow_backward, backward_in_eval],
    specified=wanted_gradients,
)
