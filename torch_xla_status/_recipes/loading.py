"""torch.load onto xla: of a file that another device has written, and with its ties.

An xla tensor cannot be built on a storage. So each storage stays on the CPU, with a note of its
device, and the tensors on it move as they are built.
"""

import warnings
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


def _returns_to_xla(
    data: Any = None, dtype: Any = None, device: Any = None, *rest: Any, **options: Any
) -> bool:
    is_on_host = isinstance(data, Tensor) and data.is_cpu and data.dtype == dtype
    return is_on_host and str(torch._utils._get_restore_location(device)).startswith("xla")


@patch(torch._utils, "_rebuild_device_tensor_from_cpu_tensor", when=_returns_to_xla)
def rebuild_saved_on_xla(
    stock: Function, data: Tensor, dtype: torch.dtype, device: str, requires_grad: bool
) -> Tensor:
    storage = data.untyped_storage()
    if getattr(storage, "_torch_load_uninitialized", False):  # Stock would upload it unfilled.
        warnings.warn(
            "xla tensors in the format from before PyTorch 1.6 load on the CPU.", stacklevel=2
        )
        return data.requires_grad_(requires_grad)
    location = str(torch._utils._get_restore_location(device))
    destination = vars(storage).setdefault(_NOTE, _Destination(location))
    return destination.move(data).requires_grad_(requires_grad)
