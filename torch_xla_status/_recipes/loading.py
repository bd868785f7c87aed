"""torch.load(..., map_location="xla"), for a file that another device has written.

An xla tensor cannot be built on a storage. So each storage stays on the CPU, with a note of its
device, and the tensors on it move as they are built.
"""

from typing import Any

import torch
from torch import Tensor

from .._xla.patches import Function, patch

_NOTE = "_tensors_for_xla"


class _Destination:
    def __init__(self, device: str) -> None:
        self._device = device
        self._moved: dict[tuple[Any, ...], Tensor] = {}

    def move(self, tensor: Tensor) -> Tensor:
        """Tensors that were tied are tied on the device too."""
        key = tensor.dtype, tensor.storage_offset(), tensor.shape, tensor.stride()
        if key not in self._moved:
            self._moved[key] = tensor.detach().to(self._device)
        return self._moved[key].detach().requires_grad_(tensor.requires_grad)


def _is_for_xla(storage: Any = None, location: Any = None, *rest: Any, **options: Any) -> bool:
    # A file from before PyTorch 1.6 fills its storages only after the tensors are built.
    is_filled = not getattr(storage, "_torch_load_uninitialized", False)
    return isinstance(location, str) and location.partition(":")[0] == "xla" and is_filled


@patch(torch.serialization, "default_restore_location", when=_is_for_xla)
def restore_location(stock: Function, storage: torch.UntypedStorage, location: str) -> Any:
    setattr(storage, _NOTE, _Destination(location))
    return storage


def _has_a_note(storage: Any = None, *rest: Any, **options: Any) -> bool:
    return hasattr(getattr(storage, "_untyped_storage", None), _NOTE)


@patch(torch._utils, "_rebuild_tensor", when=_has_a_note)
@patch(torch._utils, "_rebuild_tensor_v3", when=_has_a_note)
def rebuild(stock: Function, storage: Any, /, *args: Any) -> Tensor:
    return getattr(storage._untyped_storage, _NOTE).move(stock(storage, *args))
