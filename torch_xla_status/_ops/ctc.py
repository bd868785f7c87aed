"""The CTC loss. Its lengths are lists or tensors, which are checked on the host."""

import torch
from torch import Tensor

from .._lowerings import ctc
from .._xla.tensor_info import is_xla_tensor, pending_among
from ._core import Guard, Op, overloads, record
from ._core.lowered import are_alike, in_steps
from ._core.specified import only
from ._core.values import Checks, in_range

Lengths = Tensor | list[int]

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


def _as_tensors(*lengths: Lengths) -> list[Tensor]:
    return [each if torch.is_tensor(each) else torch.tensor(each, device="cpu") for each in lengths]


def loss(
    op: Op,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
) -> tuple[Tensor, ...] | None:
    """One loop over time."""
    known = lengths = _as_tensors(input_lengths, target_lengths)
    if not _fits(log_probs, targets, lengths, blank):
        return None
    if any(map(is_xla_tensor, lengths)) and op.needs_cpus_checks():
        if pending_among(lengths):  # Only the CPU can check them.
            return op.stock()
        known = [each.cpu() for each in lengths]
    if not _lengths_fit(log_probs, targets, *known):
        return op.stock()  # To decline would be to decline other lengths too.
    is_mostly_padding = known[0].is_cpu and known[0].max() < len(log_probs) // 4  # CPU skips it.
    if is_mostly_padding and op.may_cut():
        return op.stock()
    longest = _most_labels(log_probs, targets, known[1])
    operands, dtypes = _operands(log_probs, targets, lengths), [log_probs.dtype] * 2
    return op.emit_all(ctc.ctc_loss, operands, dtypes, blank=blank, states=2 * longest + 1)


def loss_backward(
    op: Op,
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    neg_log_likelihood: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Tensor | None:
    """One loop back over time."""
    lengths, saved = _as_tensors(input_lengths, target_lengths), [neg_log_likelihood, log_alpha]
    if not (_fits(log_probs, targets, lengths, blank) and are_alike(grad, log_probs, *saved)):
        return None
    forward_was_cut = not pending_among([log_alpha])
    if forward_was_cut and op.may_cut():
        return op.stock()
    operands = [grad, *saved, *_operands(log_probs, targets, lengths)]
    options = {"blank": blank, "zero_infinity": zero_infinity}
    return op.emit(ctc.ctc_loss_backward, operands, grad.dtype, **options)


def lengths_are_in_range(
    log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths
) -> Checks:
    if is_xla_tensor(input_lengths):
        yield in_range("`input_lengths`", input_lengths, len(log_probs) + 1, RuntimeError)
    if is_xla_tensor(target_lengths):
        yield in_range("`target_lengths`", target_lengths, targets.shape[-1] + 1, RuntimeError)


CTC = {"guard": Guard.OFF, "takes_cpu_tensors": True}
FORWARDS = overloads("_ctc_loss", "default Tensor")
record(*FORWARDS, lowering=in_steps(loss), values=lengths_are_in_range, specified=only(0), **CTC)
record(*overloads("_ctc_loss_backward", "default Tensor"), lowering=in_steps(loss_backward), **CTC)
