"""What the recorder is told from outside the dispatcher."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._runtime import xlac
from .recorder import current
from .trail import inner


class _Call:
    def __init__(self, function: Callable[[list[Tensor]], list[Tensor]], like: Sequence[Tensor]):
        self._function = function
        self.inputs = [(list(xlac.xla_shape(t, "")["sizes"]), t.dtype) for t in like]

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        return self._function(inputs)


def note(
    op: str,
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    function: Callable[[list[Tensor]], list[Tensor]],
) -> None:
    """Records a node that did not come through the dispatcher. `function` makes it again."""
    if (recorder := current()) and recorder.keeps_a_trail and _C.observed_depth() == 0:
        results, operands = list(map(inner, outputs)), list(map(inner, inputs))
        recorder.trail.tally.connect(abs(hash(op)), results, operands, 0)
        recorder.note(op, results, operands, _Call(function, inputs))


def after_optimizer(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if not torch.compiler.is_compiling() and (recorder := current()):
        recorder.after_optimizer(optimizer)


def full_to_shard_shape(tensor: Tensor) -> Tensor:
    shard = xlac.stock["_spmd_full_to_shard_shape"](tensor)
    if (recorder := current()) and recorder.keeps_a_trail:
        recorder.trail.mark_shard(shard)
    return shard
