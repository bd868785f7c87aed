"""Loss functions."""

from typing import Any

import torch
from torch import Tensor

from .._C import Layer, checks
from ._core.lowered import decomposition, of_floats
from ._core.precision import half_in_f32
from ._core.records import Op, aten, record
from ._core.specified import only
from ._core.values import Checks, in_range, probability


def unbatched_nll_loss(op: Op, input: Tensor, target: Tensor, *rest: Any) -> Any:
    """Gives a single sample a batch dimension."""
    if input.dim() > 1:
        return None
    loss, total_weight = op(input[None], target.reshape(1), *rest)
    return loss.reshape(()), total_weight


def unbatched_nll_loss_backward(
    op: Op, grad: Tensor, input: Tensor, target: Tensor, weight: Any, mode: int, *rest: Any
) -> Any:
    """Gives a single sample a batch dimension."""
    if input.dim() > 1:
        return None
    grad = grad if mode else grad.reshape(1)
    return op(grad, input[None], target.reshape(1), weight, mode, *rest)[0]


def broadcast_input(op: Op, input: Tensor, target: Tensor, *rest: Any) -> Any:
    """Counts the elements that `input` is broadcast to."""
    if torch.broadcast_shapes(input.shape, target.shape) == input.shape:
        return None
    return op(*torch.broadcast_tensors(input, target), *rest)


def convert_weight(op: Op, input: Tensor, target: Tensor, weight: Any, *rest: Any) -> Any:
    """Converts `weight` to the dtype of `input`."""
    if weight is None or weight.dtype == input.dtype:
        return None
    return op(input, target, weight.to(input.dtype), *rest)


@of_floats
def huber_loss_backward(op: Op, grad: Tensor, input: Tensor, target: Tensor, *rest: Any) -> Any:
    """PyTorch's decomposition."""
    return decomposition(op, grad, input, target, *rest) if input.shape == target.shape else None


def labels_exist(
    _: Any, input: Tensor, target: Tensor, weight: Any, mode: int, ignored: int
) -> Checks:
    yield in_range("`target`", target, input.shape[min(input.dim() - 1, 1)], ignored=ignored)


def both_are_probabilities(_: Any, input: Tensor, target: Tensor, *rest: Any) -> Checks:
    yield probability("`input`", input)
    yield probability("`target`", target)


record(
    aten.nll_loss_forward.default,
    checks=[checks.nll_loss, checks.same_precision],
    corrections=[unbatched_nll_loss],
    specified=only(0),
    values=labels_exist,
    wrappers=["cross_entropy"],
)
record(
    aten.nll_loss2d_forward.default,
    checks=[checks.nll_loss, checks.same_precision],
    specified=only(0),
    values=labels_exist,
    wrappers=["cross_entropy", "nll_loss"],
)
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
record(aten.huber_loss.default, lowering=decomposition)
record(aten.huber_loss_backward.default, lowering=huber_loss_backward)
record(
    aten.nll_loss_nd.default,
    checks=[checks.batched_labels],
    layer=Layer.ENTRY,
    name="nll_loss",
    wrappers=["cross_entropy"],
)
