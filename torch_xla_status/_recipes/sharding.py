"""Keeps `mark_sharding` working for a weight that is still tied, and after an automatic sync."""

from typing import Any

from torch import Tensor

from .._execution import loops
from .._xla import xlac
from .._xla.patches import Function, patch
from .._xla.tensor_info import is_xla_tensor
from .moves import is_tied


@patch(xlac.XLAC, "_xla_mark_sharding", when=lambda tensor=None, *_, **__: is_xla_tensor(tensor))
def mark_sharding(stock: Function, tensor: Tensor, /, *args: Any) -> None:
    # Rules by name give an embedding and its head opposite specs. The first one holds.
    if not (is_tied(tensor) and xlac.XLAC._get_xla_sharding_spec(tensor)):
        loops.before_sharding(tensor)
        stock(tensor, *args)
