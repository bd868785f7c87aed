"""Checks the tensors of a kernel against shapes whose dimensions have names."""

from typing import Any

import torch
from torch import Tensor

from .._C import describe
from .._errors import python_error


def has_xla_tensor(*args: Any, **kwargs: Any) -> bool:
    values = *args, *kwargs.values()
    return any(isinstance(each, Tensor) and each.device.type == "xla" for each in values)


class Arguments:
    """The first tensor that has a dimension of some name sets its size for the others."""

    def __init__(self, op: str) -> None:
        self.op = op
        self._sizes: dict[str, tuple[int, str, Tensor]] = {}

    def require(self, holds: bool, detail: str, builtin: type[Exception] = ValueError) -> None:
        if not holds:
            raise python_error(self.op, f"expected {detail}.", builtin=builtin)

    def tensor(self, name: str, value: Any) -> None:
        is_tensor = isinstance(value, Tensor)
        self.require(is_tensor, f"`{name}` to be a tensor, got {type(value).__name__}", TypeError)
        if value.device.type != "xla":
            found = f"{describe(value)} on {value.device}"
            self.require(False, f"`{name}` to be on the xla device, got {found}", RuntimeError)

    def shaped(self, name: str, value: Any, dims: str, broadcasts: str = "") -> None:
        """`dims` has names between spaces. Those in `broadcasts` may also have the size 1."""
        self.tensor(name, value)
        names = dims.split()
        if value.dim() != len(names):
            self.require(False, f"`{name}` to be [{', '.join(names)}], got {describe(value)}")
        for dim, size in zip(names, value.shape, strict=True):
            known, other, like = self._sizes.setdefault(dim, (size, name, value))
            if size != known and not (size == 1 and dim in broadcasts.split()):
                pair = f"`{name}` {describe(value)} and `{other}` {describe(like)}"
                self.require(False, f"{pair} to agree in {dim}, got {size} and {known}")

    def floats(self, name: str, value: Any, dims: str, broadcasts: str = "") -> None:
        self.shaped(name, value, dims, broadcasts)
        if not value.is_floating_point():
            self.require(False, f"`{name}` to have a floating-point dtype, got {describe(value)}")

    def int32(self, name: str, value: Any, dims: str) -> None:
        self.shaped(name, value, dims)
        if value.dtype != torch.int32:
            self.require(False, f"`{name}` to have the dtype int32, got {describe(value)}")
