"""Takes a parameter to or from xla, which an assignment to `.data` cannot."""

import torch
from torch import Tensor


def swap_contents(parameter: Tensor, other: Tensor) -> None:
    """`parameter` keeps its hooks. It raises RuntimeError if C++ holds either one weakly."""
    torch._C._swap_tensor_impl(parameter, other)
    give_hooks(parameter, parameter)


def give_hooks(source: Tensor, target: Tensor) -> None:
    """The assignment is what registers them with the target's contents."""
    for name in ("_backward_hooks", "_post_accumulate_grad_hooks"):
        if (hooks := getattr(source, name)) is not None:
            setattr(target, name, hooks)
