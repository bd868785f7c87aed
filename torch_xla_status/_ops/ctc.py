"""The CTC loss. Its lengths are lists or tensors, which are checked on the host."""

from typing import Any

import torch
from torch import Tensor

from .._C import Guard
from .._lowerings import ctc
from .._lowerings.builder.emit import lower
from .._xla import cuts, xlac
from ._core.lowered import are_alike, in_true_f32
from ._core.records import Op, aten, record
from ._core.specified import only
from ._core.values import Checks, are_checked, in_range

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


def _lengths_fit(log_probs: Tensor, targets: Tensor, inputs: Tensor, labels: Tensor) -> bool:
    if inputs.is_cpu and not 0 <= inputs.min() <= inputs.max() <= len(log_probs):
        return False
    if not labels.is_cpu:
        return True
    fits = labels.sum() == len(targets) if targets.dim() == 1 else labels.max() <= targets.shape[1]
    return bool(fits and labels.min() >= 0)


def _most_labels(log_probs: Tensor, targets: Tensor, labels: Tensor) -> int:
    """A power of 2 where the lengths are known, so that few batches need a new graph."""
    longest = 1 << (int(labels.max()) - 1).bit_length() if labels.is_cpu else targets.shape[-1]
    return min(longest, targets.shape[-1])


def _operands(log_probs: Tensor, targets: Tensor, lengths: list[Tensor]) -> list[Tensor]:
    return [log_probs, *(t.to(log_probs.device) for t in (targets, *map(torch.ravel, lengths)))]


def _as_tensors(*lengths: Any) -> list[Tensor]:
    return [each if torch.is_tensor(each) else torch.tensor(each, device="cpu") for each in lengths]


@in_true_f32
def loss(op: Op, log_probs: Tensor, targets: Tensor, *rest: Any) -> Any:
    """One loop over time."""
    lengths, blank = _as_tensors(*rest[:2]), rest[2]
    if not _fits(log_probs, targets, lengths, blank):
        return None
    known = lengths
    need_a_check = any(map(xlac.is_xla_tensor, lengths)) and not are_checked()
    if need_a_check and cuts.may_cut([log_probs, targets, *lengths]):
        if xlac.pending(lengths):  # Only the CPU can check them.
            return tuple(op.stock())
        known = [each.cpu() for each in lengths]
    if not _lengths_fit(log_probs, targets, *known):
        return tuple(op.stock())  # To decline would be to decline other lengths too.
    is_mostly_padding = known[0].is_cpu and known[0].max() < len(log_probs) // 4  # CPU skips it.
    if is_mostly_padding and (on_cpu := op.on_the_cpu_if_free(log_probs, targets)) is not None:
        return on_cpu
    longest = _most_labels(log_probs, targets, known[1])
    operands, dtypes = _operands(log_probs, targets, lengths), [log_probs.dtype] * 2
    return lower(ctc.ctc_loss, operands, dtypes, blank=blank, states=2 * longest + 1)


@in_true_f32
def loss_backward(op: Op, grad: Tensor, log_probs: Tensor, targets: Tensor, *rest: Any) -> Any:
    """One loop back over time."""
    *lengths, losses, alphas, blank, zero_infinity = rest
    lengths = _as_tensors(*lengths)
    if not (
        _fits(log_probs, targets, lengths, blank) and are_alike(grad, log_probs, losses, alphas)
    ):
        return None
    forward_was_cut = not xlac.pending([alphas])
    if forward_was_cut and (result := op.on_the_cpu_if_free(grad)) is not None:
        return result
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
