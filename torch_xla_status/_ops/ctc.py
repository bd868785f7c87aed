"""The CTC loss. Its lengths are lists, CPU tensors, or xla tensors that only checked() reads."""

from typing import Any

import torch
from torch import Tensor

from .._C import Guard
from .._lowerings import ctc
from .._lowerings.emit import lower
from .._runtime import xlac
from .lowered import are_alike
from .records import Op, aten, record
from .specified import only
from .values import Checks, in_range

_INTEGERS = (torch.int32, torch.int64)


def _fits(log_probs: Tensor, targets: Tensor, lengths: list[Tensor], blank: int) -> bool:
    """Whether the shapes and dtypes are right. If not, CPU says what is wrong."""
    return (
        are_alike(log_probs, among=(torch.float32, torch.float64))
        and log_probs.dim() == 3
        and log_probs.numel() > 0
        and 0 <= blank < log_probs.shape[2]
        and targets.dtype in _INTEGERS
        and targets.numel() > 0
        and (targets.dim() == 1 or (targets.dim(), len(targets)) == (2, log_probs.shape[1]))
        and all(not t.is_floating_point() and t.numel() == log_probs.shape[1] for t in lengths)
    )


def _known_lengths_fit(log_probs: Tensor, targets: Tensor, inputs: Tensor, labels: Tensor) -> bool:
    if inputs.is_cpu and not 0 <= inputs.min() <= inputs.max() <= len(log_probs):
        return False
    if not labels.is_cpu:
        return True
    fits = labels.sum() == len(targets) if targets.dim() == 1 else labels.max() <= targets.shape[1]
    return bool(fits and labels.min() >= 0)


def _operands(log_probs: Tensor, targets: Tensor, lengths: list[Tensor]) -> list[Tensor]:
    return [log_probs, *(t.to(log_probs.device) for t in (targets, *map(torch.ravel, lengths)))]


def _as_tensors(*lengths: Any) -> list[Tensor]:
    return [each if torch.is_tensor(each) else torch.tensor(each, device="cpu") for each in lengths]


def loss(op: Op, log_probs: Tensor, targets: Tensor, *rest: Any) -> Any:
    """One loop over time."""
    lengths, blank = _as_tensors(*rest[:2]), rest[2]
    if not _fits(log_probs, targets, lengths, blank):
        return None
    if not _known_lengths_fit(log_probs, targets, *lengths):
        return tuple(op.stock())  # To decline would be to decline other lengths too.
    # A target longer than the input has no alignment, whatever its further labels are.
    longest = min(targets.shape[-1], len(log_probs) + 1)
    operands, dtypes = _operands(log_probs, targets, lengths), [log_probs.dtype] * 2
    return lower(ctc.ctc_loss, operands, dtypes, blank=blank, states=2 * longest + 1)


def loss_backward(op: Op, grad: Tensor, log_probs: Tensor, targets: Tensor, *rest: Any) -> Any:
    """One loop back over time."""
    *lengths, losses, alphas, blank, zero_infinity = rest
    lengths = _as_tensors(*lengths)
    if not (
        _fits(log_probs, targets, lengths, blank) and are_alike(grad, log_probs, losses, alphas)
    ):
        return None
    operands = [grad, losses, alphas, *_operands(log_probs, targets, lengths)]
    options = {"blank": blank, "zero_infinity": zero_infinity}
    return lower(ctc.ctc_loss_backward, operands, [log_probs.dtype], **options)[0]


def lengths_are_in_range(_: Any, log_probs: Tensor, targets: Tensor, *rest: Any) -> Checks:
    limits = {"`input_lengths`": len(log_probs), "`target_lengths`": targets.shape[-1]}
    for (name, limit), lengths in zip(limits.items(), rest, strict=False):
        if xlac.is_xla_tensor(lengths):
            yield in_range(name, lengths, limit + 1, RuntimeError)


record(
    aten._ctc_loss.default,
    aten._ctc_loss.Tensor,
    guard=Guard.OFF,
    lowering=loss,
    takes_cpu_tensors=True,
    values=lengths_are_in_range,
    specified=only(0),
)
record(
    aten._ctc_loss_backward.default,
    aten._ctc_loss_backward.Tensor,
    guard=Guard.OFF,
    lowering=loss_backward,
    takes_cpu_tensors=True,
)
