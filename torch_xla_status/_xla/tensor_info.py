"""What torch_xla knows of a tensor: its XLA shape, its ids, and whether it has been computed."""

import math
import re
from collections.abc import Sequence
from typing import TypeGuard

import torch

from .xlac import XLAC, stock

xla_shape = XLAC._xla_op_tensor_shape
tensor_id = XLAC._xla_get_tensor_id
is_placeholder = XLAC._is_placecholder
need_materialization = XLAC._check_tensor_need_materialization
node_or_buffer_id = XLAC._unique_id_for_ir_and_data


def bytes_in(shape: str) -> int:
    """Takes the text of an XLA shape, or of a tuple of them."""
    arrays = re.findall(r"\b[a-z]+(\d*)\[([\d,]*)\]", shape)
    counts = (
        (int(bits or 8), [int(size or 1) for size in sizes.split(",")]) for bits, sizes in arrays
    )
    return sum(bits * math.prod(sizes) for bits, sizes in counts) // 8


def is_xla_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, torch.Tensor) and value.device.type == "xla"


def is_plain_xla_tensor(value: object) -> TypeGuard[torch.Tensor]:
    """A fake tensor, or a subclass that wraps another, names the device but is not torch_xla's."""
    return is_xla_tensor(value) and not torch._C._dispatch_keys(value).has(
        torch._C.DispatchKey.Python
    )


def is_dynamic(tensor: torch.Tensor) -> bool:
    return "dynamic_dimensions" in xla_shape(tensor, "")


def pending_among(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Returns those of the tensors that have not been computed yet."""
    flags = need_materialization(tensors)
    return [tensor for tensor, flag in zip(tensors, flags, strict=True) if flag]


def has_node(tensor: torch.Tensor) -> bool:
    return "," in node_or_buffer_id(tensor)


def has_buffer(tensor: torch.Tensor) -> bool:
    return "XLAData: None" not in XLAC._get_xla_tensor_debug_info(tensor)


def buffer_id(tensor: torch.Tensor) -> int:
    """Identifies the buffer of a tensor that has been computed."""
    return stock["_get_tensors_handle"]([tensor])[0]


def is_destroyed(tensor: torch.Tensor) -> bool:
    """Whether a failed run has left the tensor with neither a graph nor a buffer."""
    try:
        need_materialization([tensor])
    except RuntimeError:
        return True
    return False


def alias_id(tensor: torch.Tensor) -> int:
    """Returns the id of the tensor that this one has updated in place, or else its own."""
    return int(XLAC._get_xla_tensor_debug_info(tensor).partition("AliasID: ")[2].split()[0])


def is_one_of_several_results(tensor: torch.Tensor) -> bool:
    """Whether the tensor is one of several results of a pending op."""
    return "num_outputs=" in XLAC._get_xla_tensor_debug_info(tensor)
