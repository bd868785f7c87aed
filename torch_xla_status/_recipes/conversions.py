"""Two old ways to move a tensor, which fail on xla with no word of what to write."""

import dis
import sys
from typing import Any

import torch
from torch import Tensor

from .._errors import python_error
from .._xla import patches
from .._xla.patches import Function, patch
from .._xla.xlac import is_xla_tensor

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


def _can_take_contents(tensor: Tensor, other: Tensor) -> bool:
    """The setter of `data` asks this, and so do callers that have another way."""
    can = torch.ops.aten._has_compatible_shallow_copy_type.default.decompose(tensor, other)
    if can or is_xla_tensor(tensor) == is_xla_tensor(other):
        return can
    asker = sys._getframe(1)
    if dis.opname[asker.f_code.co_code[asker.f_lasti]] == "STORE_ATTR":
        device = other.device.type
        detail = (
            f"expected a tensor on {tensor.device.type} for `.data`, got one on {device}. "
            f'Write `module.to("{device}")`, or `x = x.to("{device}")` for a tensor outside one.'
        )
        raise python_error("set_data", detail)
    return can


def _kernels() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL", "AutogradXLA")
    library.impl("_has_compatible_shallow_copy_type", _can_take_contents)
    return library


patches.LIBRARIES.append(_kernels)
