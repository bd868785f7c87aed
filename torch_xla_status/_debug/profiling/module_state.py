"""Which tensors a program's modules hold, for a dry run to put back.

A conversion, a move or `self.buffer = ...` writes to no tensor. It drops the one with the values.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..._xla.swapping import swap_contents
from ..._xla.tensor_info import is_xla_tensor


class ModuleState:
    def __init__(self, modules: Sequence[nn.Module], on_device: Sequence[Tensor]) -> None:
        tables = [vars(each).get(kind) for each in modules for kind in ("_parameters", "_buffers")]
        self._names: list[tuple[Any, str, Any]] = [
            (table, name, tensor) for table in tables if table for name, tensor in table.items()
        ]
        on_host = {id(t): t for *_, t in self._names if type(t) is nn.Parameter and t.is_cpu}
        self._on_host = [(each, each.data, each.grad) for each in on_host.values()]
        with torch._C.DisableTorchFunction():
            self._on_device = [(each, each.data) for each in on_device]

    def restore_memory(self) -> None:
        """Undoes assignments to `.data` on the device, of which a change of dtype is made."""
        with torch._C.DisableTorchFunction():
            for tensor, data in self._on_device:
                if not is_xla_tensor(tensor):
                    swap_contents(tensor, nn.Parameter(data, tensor.requires_grad))
                elif not torch._C._is_alias_of(tensor, data):  # type: ignore[attr-defined]
                    tensor.data = data

    def restore_modules(self) -> None:
        """Work that stayed on the host did run, and is left as it is."""
        for table, name, tensor in self._names:
            if is_xla_tensor(tensor) or (name in table and is_xla_tensor(table[name])):
                table[name] = tensor
        for parameter, data, gradient in self._on_host:
            if is_xla_tensor(parameter):
                swap_contents(parameter, nn.Parameter(data, parameter.requires_grad))
                parameter.grad = gradient
