"""Custom ops whose bodies use views. These are defined before the extension is imported."""

import torch
from torch import Tensor


def _delay(x: Tensor) -> Tensor:
    result = torch.zeros_like(x)
    result[1:] = x[:-1]
    return result


def new_delay():
    op = torch.library.custom_op("programs::later", _delay, mutates_args=())
    op.register_fake(torch.empty_like)
    return op


delay = torch.library.custom_op("programs::delay", _delay, mutates_args=())
delay.register_fake(torch.empty_like)
delay.register_autograd(lambda context, gradient: delay(gradient.flip(0)).flip(0))


@torch.library.custom_op("programs::double_the_end", mutates_args=["x"])
def double_the_end(x: Tensor) -> None:
    x[-1:].mul_(2)
