"""Lets backward() run on xla after one on CPU, and notes each pass for automatic syncs.

Autograd counts the devices once, at its first backward(), and torch_xla has none until its runtime
starts. A backward that stays on the calling thread needs no queue for its device.
"""

import contextlib
from typing import Any

import torch

from .._execution import loops
from .._xla import runtime
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_xla_tensor

_may_lack_a_queue = torch.autograd._get_sequence_nr() > 0 and not runtime.runtime_started()


def _xla_loss(outputs: Any = (), *rest: Any, **options: Any) -> torch.Tensor | None:
    return next(filter(is_xla_tensor, outputs), None) if isinstance(outputs, tuple) else None


def _may_reach_xla(*args: Any, **kwargs: Any) -> bool:
    global _may_lack_a_queue
    if torch.compiler.is_compiling():
        return False
    _may_lack_a_queue |= not runtime.runtime_started()
    return runtime.runtime_started() and (_may_lack_a_queue or _xla_loss(*args) is not None)


@patch(torch.autograd, "_engine_run_backward", when=_may_reach_xla)
def run_backward(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    one_thread = _may_lack_a_queue and torch.autograd.set_multithreading_enabled(False)
    with one_thread or contextlib.nullcontext():
        results = stock(*args, **kwargs)
    # autograd.grad() serves the inner loops of one step, as in an attack or in meta-learning.
    if kwargs.get("accumulate_grad") and (loss := _xla_loss(*args)) is not None:
        loops.after_backward(loss)
    return results
