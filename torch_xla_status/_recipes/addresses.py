"""An xla storage has no address, but safetensors and Accelerate ask for one to find ties."""

from typing import Any

import torch

from .._errors import StatusCode, python_error
from .._xla.patches import Function, caller, patch

# These only compare what they get. If it fails they take 0 for every storage, and Accelerate's
# `save_model` then drops all but one weight of each size.
_FINDERS_OF_TIES = ("storage_ptr", "id_tensor_storage")


class _Identity:
    """Tells storages apart. It is no number, so nothing can read memory through it."""

    def __init__(self, storage: torch.UntypedStorage) -> None:
        self._storage = storage

    def __hash__(self) -> int:
        return hash(self._storage._cdata)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Identity):
            return self._storage._cdata == other._storage._cdata
        return other == 0  # An xla tensor's `data_ptr()` is its offset in the storage.

    def __ne__(self, other: object) -> bool:
        """It differs from 0 all the same, which stands for a meta tensor's lack of a storage."""
        return not (isinstance(other, _Identity) and self == other)


def _is_on_xla(storage: Any = None, *rest: Any, **options: Any) -> bool:
    return isinstance(storage, torch.UntypedStorage) and storage.device.type == "xla"


@patch(torch.UntypedStorage, "data_ptr", when=_is_on_xla)
def data_ptr(stock: Function, storage: torch.UntypedStorage) -> Any:
    if caller().f_code.co_name in _FINDERS_OF_TIES:
        return _Identity(storage)
    detail = "expected a storage with an address, got one on xla. Copy its tensor with `.cpu()`."
    raise python_error("data_ptr", detail, StatusCode.UNIMPLEMENTED, NotImplementedError)
