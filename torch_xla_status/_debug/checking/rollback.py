"""Undoes a step if one of its checks fails. See Note [Undoing a step]."""

import torch
from torch import Tensor

from ... import _C
from ..._execution import graphs, steps
from ..._lowerings.builder.hlo import Op, constant, shape_of
from ..._xla.emit import emit
from ..._xla.tensor_info import is_dynamic, pending_among
from .error_state import ErrorState


def unless_failed(state: Op, updated: Op, earlier: Op) -> Op:
    has_failed = state >= constant(state, 0)
    return has_failed.broadcast(shape_of(updated)).select(earlier, updated)


class Rollback:
    """The updates in place that are pending, with their tensors' values from before the step."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._step = device, steps.in_progress.get(device)
        self._pairs: list[tuple[Tensor, Tensor]] = []
        roots = graphs.pending_on(device) if self._step else []
        if roots and graphs.graph_of(roots).communicates():
            self._step = None  # The other ranks keep their updates.
        elif roots:
            self._pairs = steps.values_before_step([each for each in roots if not is_dynamic(each)])

    def keep_inputs(self) -> bool:
        """Keeps the sync from donating the earlier values. Returns whether there are any."""
        graphs.inputs_of([tensor for tensor, _ in self._pairs], read_only=True)
        return bool(self._pairs)

    def leave_to_the_graph(self, error_states: list[ErrorState]) -> None:
        """Each update takes its earlier value if a check has failed. That needs no more memory."""
        pairs, self._pairs = self._pairs, []
        states = [each.tensors[0] for each in error_states if each.tensors]
        with graphs.lock_for_tracing(self._device):
            for state in (each for each in states if each.device == self._device):
                for tensor, earlier in pairs:
                    operands = [state, tensor, earlier]
                    _C.set_ir_value(
                        tensor, emit(_C.current_target(), unless_failed, operands, [])[0]
                    )

    def finish(self, has_failed: bool) -> None:
        pairs, self._pairs = self._pairs, []
        if has_failed:
            steps.undo(self._step, pairs)
            for tensor in pending_among([tensor for tensor, _ in pairs]):
                graphs.make_pending(tensor)
        steps.drop_snapshots(self._device)  # Work that has passed its checks is never undone.
