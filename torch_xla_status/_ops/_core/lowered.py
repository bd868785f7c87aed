"""What many families share, for ops that stock sends to the CPU."""

import torch
from torch import Tensor

from ..._xla.emit import xla_type
from .declared import Declared, Function, only_if
from .op import Op, Result
from .precision import NARROW, in_f32

FLOATS = (torch.float32, torch.float64, *NARROW)


def are_alike(*tensors: Tensor, among: tuple[torch.dtype, ...] = FLOATS) -> bool:
    """Whether the tensors are on xla and have one dtype. CPU judges any other mix."""
    kinds = {(tensor.device.type, tensor.dtype) for tensor in tensors}
    return len(kinds) == 1 and kinds <= {("xla", dtype) for dtype in among}


def of_floats(lowering: Function | Declared) -> Declared:
    """Limits a lowering to tensors of one floating-point dtype."""
    return only_if(lambda op: are_alike(*op.tensors), lowering)


def in_steps(lowering: Function | Declared) -> Declared:
    """For a lowering whose steps are tensors: XLA_USE_BF16 would round each, and not on CPU."""
    return only_if(lambda op: xla_type(torch.float32) == "f32", lowering)


def decomposed(op: Op) -> Result:
    """PyTorch's decomposition."""
    result = in_f32(op)
    return op.decomposed() if result is None else result


decomposition = in_steps(of_floats(decomposed))
