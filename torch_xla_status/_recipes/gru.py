"""torch_xla replaces nn.GRU with a subclass that runs a scan, and that does not take every call."""

from typing import Any

from torch import Tensor
from torch_xla.experimental.gru import GRU

from .._xla.patches import Function, always, patch
from .._xla.tensor_info import is_xla_tensor

# A pickle then names `torch.nn.GRU`, which is PyTorch's own class wherever torch_xla is not there.
GRU.__module__ = "torch.nn"


@patch(GRU, "forward", when=always)
def forward(stock: Function, gru: GRU, input: Any, hx: Tensor | None = None) -> Any:
    if not is_xla_tensor(input) or gru.bidirectional:
        return super(GRU, gru).forward(input, hx)
    if input.dim() != 2 or not gru.batch_first or (hx is not None and hx.dim() != 2):
        return stock(gru, input, hx)
    # Stock would transpose the steps of an unbatched input.
    output, hidden = stock(gru, input[None], None if hx is None else hx[:, None])
    return output[0], hidden[:, 0]
