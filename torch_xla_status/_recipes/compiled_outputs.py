"""torch.compile's bridge and the executor must agree on which outputs a graph returns."""

from typing import Any

from torch_xla._dynamo.dynamo_bridge import Deduper

from .._xla import xlac
from .._xla.patches import Function, always, patch
from .._xla.tensor_info import pending_among, tensor_id


@patch(xlac.XLAC, "_unique_id_for_ir_and_data", when=always)
def output_id(stock: Function, tensor: Any) -> str:
    """Tells a computed tensor from its clone, as the executor does."""
    return f"tensor {tensor_id(tensor)}" if pending_among([tensor]) else stock(tensor)


@patch(Deduper, "dedup", when=always)
def dedup(stock: Function, deduper: Any, outputs: list[Any]) -> list[Any]:
    """The bridge compiles the list that it passes. A duplicate left in it shifts the results."""
    outputs[:] = stock(deduper, outputs)
    return list(outputs)
