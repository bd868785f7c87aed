"""Shows the observer the ops that a binding adds to the graph, which no kernel sees."""

from collections.abc import Callable, Sequence

from torch import Tensor

from ... import _C
from ..._execution.eager import eager_operands
from ..._execution.tracking import refuse_under_jit_trace
from ..._xla.computations import Computation, user_computation
from ..._xla.tensor_info import xla_shape
from .observer import current
from .tape import inner

Again = Callable[[list[Tensor]], list[Tensor]]


class _BindingReplay:
    def __init__(self, function: Again, like: Sequence[Tensor]):
        self._function = function
        self.inputs = [(list(xla_shape(t, "")["sizes"]), t.dtype) for t in like]

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        return self._function(inputs)


def note(op: str, outputs: Sequence[Tensor], inputs: Sequence[Tensor], function: Again) -> None:
    """Puts an op on the tape that did not come through the dispatcher. `function` replays it."""
    if (observer := current()) and observer.keeps_a_tape and _C.observed_depth() == 0:
        results, operands = list(map(inner, outputs)), list(map(inner, inputs))
        observer.tape.op_filter.length += 1
        observer.note(op, results, operands, _BindingReplay(function, inputs))


def add_computation(name: str, inputs: Sequence[Tensor], computation: Computation) -> list[Tensor]:
    """Calls `_xla_user_computation` on inputs that are known to fit."""

    def add(operands: Sequence[Tensor]) -> list[Tensor]:
        outputs = user_computation(name, eager_operands(operands), computation)
        _C.track(outputs, operands)
        return outputs

    refuse_under_jit_trace("user_computation", inputs)
    note("user_computation", outputs := add(inputs), inputs, add)
    return outputs
