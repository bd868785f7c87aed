"""Loss functions."""

import math

import torch
from torch import Tensor

from ._core import Layer, Op, Result, aten, checks, record
from ._core.lowered import decomposed, decomposition, in_steps, of_floats
from ._core.precision import half_in_f32
from ._core.specified import only
from ._core.values import Checks, in_range, probability


def unbatched_nll_loss(op: Op, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor] | None:
    """Gives a single sample a batch dimension."""
    if input.dim() > 1:
        return None
    loss, total_weight = op(input=input[None], target=target.reshape(1))
    return loss.reshape(()), total_weight


def unbatched_nll_loss_backward(
    op: Op, grad_output: Tensor, input: Tensor, target: Tensor, reduction: int
) -> Tensor | None:
    """Gives a single sample a batch dimension."""
    if input.dim() > 1:
        return None
    grad = grad_output if reduction else grad_output.reshape(1)
    return op(grad_output=grad, input=input[None], target=target.reshape(1))[0]


def broadcast_input(op: Op, input: Tensor, target: Tensor) -> Tensor | None:
    """Counts the elements that `input` is broadcast to."""
    if torch.broadcast_shapes(input.shape, target.shape) == input.shape:
        return None
    input, target = torch.broadcast_tensors(input, target)
    return op(input=input, target=target)


def convert_weight(op: Op, input: Tensor, weight: Tensor | None) -> Tensor | None:
    """Converts `weight` to the dtype of `input`."""
    if weight is None or weight.dtype == input.dtype:
        return None
    return op(weight=weight.to(input.dtype))


def huber_loss_backward(op: Op, input: Tensor, target: Tensor) -> Result:
    """PyTorch's decomposition."""
    return decomposed(op) if input.shape == target.shape else None


def smooth_l1_loss_backward(op: Op, input: Tensor, target: Tensor) -> Tensor:
    """Keeps NaN."""
    return op.stock().masked_fill((input - target).isnan(), math.nan)


def labels_exist(input: Tensor, target: Tensor, ignore_index: int) -> Checks:
    yield in_range("`target`", target, input.shape[min(input.dim() - 1, 1)], ignored=ignore_index)


def both_are_probabilities(input: Tensor, target: Tensor) -> Checks:
    yield probability("`input`", input)
    yield probability("`target`", target)


NLL = dict(
    checks=[checks.nll_loss, checks.same_precision, checks.known_labels],
    specified=only(0),
    values=labels_exist,
)
record(
    aten.nll_loss_forward.default,
    corrections=[unbatched_nll_loss],
    wrappers=["cross_entropy"],
    **NLL,
)
record(aten.nll_loss2d_forward.default, wrappers=["cross_entropy", "nll_loss"], **NLL)
record(
    aten.nll_loss_backward.default,
    corrections=[unbatched_nll_loss_backward],
    scratch_from=aten.nll_loss_forward.default,
)
record(aten.nll_loss2d_backward.default, scratch_from=aten.nll_loss2d_forward.default)
record(
    aten.binary_cross_entropy.default,
    checks=[checks.binary_cross_entropy],
    corrections=[convert_weight, half_in_f32],
    values=both_are_probabilities,
)
record(
    aten.mse_loss.default,
    aten.smooth_l1_loss.default,
    checks=[checks.regression_loss, checks.real],
    corrections=[broadcast_input, half_in_f32],
)
record(aten.smooth_l1_loss_backward.default, corrections=[smooth_l1_loss_backward])
record(aten.huber_loss.default, lowering=decomposition)
record(aten.huber_loss_backward.default, lowering=in_steps(of_floats(huber_loss_backward)))
record(
    aten.nll_loss_nd.default,
    checks=[checks.batched_labels],
    layer=Layer.ENTRY,
    name="nll_loss",
    wrappers=["cross_entropy"],
)
