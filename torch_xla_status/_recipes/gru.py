"""torch_xla replaces nn.GRU with a subclass that refuses packed sequences."""

from typing import Any

from torch.nn.utils.rnn import PackedSequence
from torch_xla.experimental.gru import GRU

from .._xla.patches import Function, patch


def _is_packed(_: GRU, input: Any = None, *rest: Any, **options: Any) -> bool:
    return isinstance(input, PackedSequence)


@patch(GRU, "forward", when=_is_packed)
def forward(stock: Function, gru: GRU, *args: Any, **kwargs: Any) -> Any:
    return super(GRU, gru).forward(*args, **kwargs)
