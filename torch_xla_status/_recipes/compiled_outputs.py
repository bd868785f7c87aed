"""torch.compile's bridge and the executor must agree on which outputs a graph returns."""

import functools
from collections.abc import Callable
from typing import Any

from .._runtime import xlac


def output_id(tensor: Any) -> str:
    """Tells a computed tensor from its clone, as the executor does."""
    if xlac.pending([tensor]):
        return f"tensor {xlac.tensor_id(tensor)}"
    return xlac.stock["_unique_id_for_ir_and_data"](tensor)


def dropping_duplicates(stock: Callable[..., Any]) -> Callable[..., Any]:
    """The bridge compiles the list that it passes. A duplicate left in it shifts the results."""

    @functools.wraps(stock)
    def dedup(self: Any, outputs: list[Any]) -> list[Any]:
        outputs[:] = stock(self, outputs)
        return list(outputs)

    return dedup
