"""torch.load onto xla: of a file that another device has written, and with its ties.

An xla tensor cannot be built on a storage. So each storage stays on the CPU, with a note of its
device, and the tensors on it move as they are built.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .. import _C
from .._xla.patches import Function, patch

_NOTE = "_tensors_for_xla"
# The xla tensor of each host copy that was made to be saved. Only `copy.copy` brings that back.
sources = WeakIdKeyDictionary()


class _DeviceStorage:
    """The device's copy of one storage, whose tensors are that copy or views of it.

    The storage owns this object, which must therefore hold no tensor of the host's.
    """

    def __init__(self, device: str) -> None:
        self._device = device
        self._wholes: dict[torch.dtype, tuple[Tensor, tuple[int, ...]]] = {}  # With their strides.

    def move(self, tensor: Tensor) -> Tensor:
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        if is_first := tensor.dtype not in self._wholes:
            is_dense = tensor.permute(_in_memory_order(tensor.stride())).is_contiguous()
            whole = (
                tensor
                if is_dense and tensor.numel() == count
                else tensor.as_strided([count], [1], 0)
            )
            self._wholes[tensor.dtype] = whole.detach().to(self._device), whole.stride()
        moved, strides = self._wholes[tensor.dtype]
        if (tensor.shape, tensor.stride(), tensor.storage_offset()) == (moved.shape, strides, 0):
            return moved if is_first else moved.detach()
        flat = moved.detach().permute(_in_memory_order(strides)).view(-1)
        return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()

    def refill(self, storage: torch.UntypedStorage) -> None:
        for dtype, (moved, strides) in self._wholes.items():
            host = torch.empty(0, dtype=dtype, device="cpu")
            moved.detach().copy_(host.set_(storage, 0, moved.shape, strides))


def _in_memory_order(strides: tuple[int, ...]) -> list[int]:
    return sorted(range(len(strides)), key=strides.__getitem__, reverse=True)


def _is_for_xla(storage: Any = None, location: Any = None, *rest: Any, **options: Any) -> bool:
    return isinstance(location, str) and location.partition(":")[0] == "xla"


@patch(torch.serialization, "default_restore_location", when=_is_for_xla)
def restore_location(stock: Function, storage: torch.UntypedStorage, location: str) -> Any:
    setattr(storage, _NOTE, _DeviceStorage(location))
    return storage


def _has_a_note(storage: Any = None, *rest: Any, **options: Any) -> bool:
    return hasattr(getattr(storage, "_untyped_storage", storage), _NOTE)


@patch(torch.UntypedStorage, "_set_from_file", when=_has_a_note)
def fill(stock: Function, storage: torch.UntypedStorage, /, *args: Any) -> Any:
    """A file from before PyTorch 1.6 fills its storages only after the tensors are built."""
    filled = stock(storage, *args)
    getattr(storage, _NOTE).refill(storage)
    return filled


@patch(torch._utils, "_rebuild_tensor", when=_has_a_note)
@patch(torch._utils, "_rebuild_tensor_v3", when=_has_a_note)
def rebuild(stock: Function, storage: Any, /, *args: Any) -> Tensor:
    tensor = stock(storage, *args)
    return (
        getattr(storage._untyped_storage, _NOTE).move(tensor).requires_grad_(tensor.requires_grad)
    )


def _returns_to_xla(
    data: Any = None, dtype: Any = None, device: Any = None, *rest: Any, **options: Any
) -> bool:
    is_on_host = isinstance(data, Tensor) and data.is_cpu and data.dtype == dtype
    return is_on_host and str(torch._utils._get_restore_location(device)).startswith("xla")


@patch(torch._utils, "_rebuild_device_tensor_from_cpu_tensor", when=_returns_to_xla)
def rebuild_saved_on_xla(
    stock: Function, data: Tensor, dtype: torch.dtype, device: str, requires_grad: bool
) -> Tensor:
    if data in sources and (source := sources[data]()) is not None:
        alias = source.data
        if torch.is_inference_mode_enabled():  # As on CPU, the copy is then an inference tensor.
            alias = source.new_empty(0).set_(alias)
        return alias.requires_grad_(requires_grad)
    location = str(torch._utils._get_restore_location(device))
    moved = vars(data.untyped_storage()).setdefault(_NOTE, _DeviceStorage(location)).move(data)
    _C.mark_strides_unknown(moved)  # The file has none of those that it had when it was saved.
    return moved.requires_grad_(requires_grad)
