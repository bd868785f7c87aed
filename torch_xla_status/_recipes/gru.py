"""torch_xla replaces nn.GRU with a subclass that refuses packed sequences."""

import functools
from collections.abc import Callable
from typing import Any

from torch.nn.utils.rnn import PackedSequence
from torch_xla.experimental.gru import GRU


def taking_packed_sequences(stock: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def forward(self: GRU, input: Any, hx: Any = None) -> Any:
        if isinstance(input, PackedSequence):
            return super(GRU, self).forward(input, hx)
        return stock(self, input, hx)

    return forward
