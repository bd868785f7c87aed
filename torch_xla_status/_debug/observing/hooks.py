"""What the observer is told from outside the dispatcher."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from ... import _C
from ..._execution import runs
from ..._xla import tensor_info, xlac
from ..._xla.features import Feature
from ..._xla.patches import Function, patch
from .listener import Event
from .observer import Observer, current
from .tape import inner

Again = Callable[[list[Tensor]], list[Tensor]]


class _BindingReplay:
    def __init__(self, function: Again, like: Sequence[Tensor]):
        self._function = function
        self.inputs = [(list(tensor_info.xla_shape(t, "")["sizes"]), t.dtype) for t in like]

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        return self._function(inputs)


def note(op: str, outputs: Sequence[Tensor], inputs: Sequence[Tensor], function: Again) -> None:
    """Records a node that did not come through the dispatcher. `function` makes it again."""
    if (observer := current()) and observer.keeps_a_tape and _C.observed_depth() == 0:
        results, operands = list(map(inner, outputs)), list(map(inner, inputs))
        observer.tape.op_filter.length += 1
        observer.note(op, results, operands, _BindingReplay(function, inputs))


def after_optimizer(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if not torch.compiler.is_compiling() and (observer := current()):
        observer.after_optimizer(optimizer)


# It stays for good, since a step may be running its hooks during a switch.
register_optimizer_step_post_hook(after_optimizer)


def _observe(run: runs.Run) -> contextlib.AbstractContextManager[None] | None:
    return observer.running(run) if (observer := current()) else None


runs.listen(runs.Stage.OBSERVE, _observe)


def _keeps_a_tape(*args: Any, **kwargs: Any) -> bool:
    observer = current()
    return observer is not None and observer.keeps_a_tape


def _is_recording(*args: Any, **kwargs: Any) -> bool:
    return current() is not None


@patch(xlac.XLAC, "_spmd_full_to_shard_shape", when=_keeps_a_tape, also_for=[Feature.TOOLS])
def full_to_shard_shape(stock: Function, /, *args: Any, **kwargs: Any) -> Tensor:
    shard = stock(*args, **kwargs)
    if observer := current():
        observer.tape.mark_shard(shard)
    return shard


def _tell_before(binding: str, notify: Callable[[Observer], None]) -> None:
    @patch(xlac.XLAC, binding, when=_is_recording, also_for=[Feature.TOOLS])
    def tell_the_recorder(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
        if observer := current():
            notify(observer)
        return stock(*args, **kwargs)


# torch.compile and scan trace graphs that they never run as traced, so neither can their checks.
_tell_before("_clear_pending_irs", Observer.discard)
_tell_before("_xla_create_placeholder_tensor", Observer.on_placeholder)
_tell_before("_run_cached_graph", lambda observer: observer.notify(Event.COMPILED))
