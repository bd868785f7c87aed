"""Lets backward() run on xla after one on CPU.

Autograd counts the devices once, at its first backward(), and torch_xla has none until its runtime
starts. A backward that stays on the calling thread needs no queue for its device.
"""

from typing import Any

import torch

from .._xla import runtime
from .._xla.patches import Function, patch

_may_lack_a_queue = torch.autograd._get_sequence_nr() > 0 and not runtime.runtime_started()


def _needs_the_calling_thread(*args: Any, **kwargs: Any) -> bool:
    global _may_lack_a_queue
    if torch.compiler.is_compiling():
        return False
    _may_lack_a_queue |= not runtime.runtime_started()
    return _may_lack_a_queue and runtime.runtime_started()


@patch(torch.autograd, "_engine_run_backward", when=_needs_the_calling_thread)
def run_backward(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    with torch.autograd.set_multithreading_enabled(False):
        return stock(*args, **kwargs)
