"""`x.type(y.type())`, an old way to move a tensor."""

from typing import Any

import torch
from torch import Tensor

from .._xla.patches import Function, patch
from .._xla.tensor_info import is_xla_tensor

# `type()` gives an xla tensor one of these names, and then does not know it.
_DTYPES = {
    f"torch.xla.{torch.empty(0, dtype=dtype, device='meta').type().rpartition('.')[2]}": dtype
    for dtype in (
        *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.bfloat16, torch.float16, torch.float32, torch.float64),
        *(torch.complex64, torch.complex128),
    )
}


def _names_an_xla_type(tensor: Any = None, dtype: Any = None, *rest: Any, **options: Any) -> bool:
    return isinstance(dtype, str) and dtype in _DTYPES


@patch(Tensor, "type", when=_names_an_xla_type)
def type_(stock: Function, tensor: Tensor, dtype: str, non_blocking: bool = False) -> Tensor:
    return tensor.to(
        tensor.device if is_xla_tensor(tensor) else "xla", _DTYPES[dtype], non_blocking
    )
