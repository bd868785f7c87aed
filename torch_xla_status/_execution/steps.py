"""Keeps the state from before a training step, to which a step that fails goes back.

Note [Undoing a step]
A sync computes more than its step: a new model's initialisation, conversion and loaded state are
pending too, and must survive. So a step *begins* at the first op since the last sync that autograd
records, or else at `optimizer.step()`. Each tensor that is pending at that moment gets a deferred
copy, its *value before the step*, which its in-place updates inherit (csrc/dispatch/tracking.cpp).
A tensor that was computed already needs no copy: its old buffer is an input of the graph.

To undo the step, each updated tensor is given that copy or that buffer. If no step has begun, as in
inference, an update is undone unless another node uses its result. Then it is taken for set-up.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
import torch_xla.core.xla_model as xm
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from .. import _C
from .._xla import modes, xlac
from .._xla.tensor_info import (
    alias_id,
    has_node,
    is_plain_xla_tensor,
    is_xla_tensor,
    pending_among,
    tensor_id,
    xla_shape,
)
from . import captures, graphs


class Step:
    """What must be put back, besides tensors' values, to undo a step."""

    def __init__(self) -> None:
        self.states = WeakIdKeyDictionary()  # Each optimizer's state, from before the step.
        self.bases = WeakIdKeyDictionary()  # The base of each weight that is a view.

    def keep_state_of(self, optimizer: Optimizer) -> None:
        def kept(value: Any) -> Any:
            """Copies a count of steps, which is on the host and so is updated at once."""
            return (
                value.clone()
                if isinstance(value, Tensor) and value.is_cpu and value.numel() == 1
                else value
            )

        if optimizer not in self.states:
            self.states[optimizer] = {
                weight: {name: kept(value) for name, value in state.items()}
                for weight, state in optimizer.state.items()
                if is_xla_tensor(weight) and isinstance(state, dict)
            }

    def restore_optimizers(self) -> None:
        for optimizer, states in self.states.items():
            for weight, state in list(optimizer.state.items()):
                if is_xla_tensor(weight) and isinstance(state, dict):
                    del optimizer.state[weight]
            optimizer.state.update(states)


in_progress: dict[torch.device, Step] = {}
_tensors_at_last_sync: dict[torch.device, int] = {}


def _may_begin() -> bool:
    """Whether copies may be made: our sync must be there to drop them, and no one counts nodes."""
    sees_syncs = xlac.XLAC._xla_step_marker is not xlac.stock["_xla_step_marker"]
    return sees_syncs and not (
        modes.is_eager() or captures.is_counting_graphs() or _C.current_export()
    )


def _keep_values(device: torch.device, tensors: list[Tensor]) -> None:
    with graphs.lock_for_tracing(device):
        for tensor in tensors:
            if (earlier := graphs.deferred(tensor)) is not None:
                _C.set_value_before_step(tensor, earlier)
                _C.uncount_tensors(1)


def begin_step(device: torch.device) -> None:
    """Keeps the values of the tensors that are pending. C++ calls it at the step's first op."""
    if device not in in_progress and _may_begin():
        in_progress[device] = Step()
        with graphs.lock_for_tracing(device):
            recent = _C.live_tensors(device.index, _tensors_at_last_sync.get(device, 0))
            _keep_values(device, list(filter(has_node, recent)))


def _is_a_view(weight: Tensor) -> bool:
    return _C.is_rearranged(weight) and torch._is_functional_tensor(weight)


def xla_weights(optimizer: Optimizer) -> Iterator[Tensor]:
    """An optimizer may have others too, on the CPU or on meta."""
    weights = (each for group in optimizer.param_groups for each in group["params"])
    return filter(is_plain_xla_tensor, weights)


def _before_optimizer(optimizer: Optimizer, *_: Any) -> None:
    if torch.compiler.is_compiling():
        return
    if (weights := list(xla_weights(optimizer))) and _may_begin():
        device = weights[0].device
        if optimizer not in (step := in_progress.setdefault(device, Step())).states:
            step.keep_state_of(optimizer)
            # Autograd may have recorded an op before the model was ready, as weight_norm does.
            _keep_values(device, pending_among(weights))
            step.bases.update({each: _C.base_of(each) for each in weights if _is_a_view(each)})


# The hook is never removed: another thread may be iterating over the hooks during `disable()`.
register_optimizer_step_pre_hook(_before_optimizer)


def drop_snapshots(device: torch.device, has_synced: bool = False) -> None:
    """Ends the step: drops the values from before it, so that it can no longer be undone."""
    if in_progress.pop(device, None):
        _C.forget_values_before_step(device.index)
    if has_synced:
        _tensors_at_last_sync[device] = _C.tracked_count()
    _C.watch_for_next_step()


def values_before_step(roots: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Returns each root that has a value from before the step, with that value.

    A view has none, since it must stay in step with its base.
    """
    inputs, pairs = graphs.inputs_of(roots), []
    for root in itertools.filterfalse(_C.is_rearranged, roots):
        earlier, alias = _C.value_before_step(root), alias_id(root)
        # A buffer with a higher id than the copy was uploaded during the step, as by
        # load_state_dict(). The tensor goes back to that buffer.
        if earlier is None or (alias in inputs and alias > tensor_id(earlier)):
            earlier = inputs.get(alias)
        if earlier is not None and xla_shape(earlier, "") == xla_shape(root, ""):
            pairs.append((root, earlier))
    return pairs


def undo(step: Step | None, pairs: list[tuple[Tensor, Tensor]]) -> str:
    """Gives each root of `pairs` its old value. Returns a sentence that says so, if any."""
    count = len(pairs)
    for root, earlier in pairs:
        graphs.assign(root, earlier)
        # An update of a pending tensor is newer than its deferred copy, and is part of the model.
        if _C.value_before_step(root) is earlier and tensor_id(root) > tensor_id(earlier):
            with graphs.lock_for_tracing(root.device):
                graphs.make_pending(root)
    if step:
        step.restore_optimizers()
        for weight, base in step.bases.items():
            _C.set_base(weight, base)
    tensors_have = "1 tensor has its value" if count == 1 else f"{count} tensors have their values"
    return f"Updates in place that needed it were undone: {tensors_have} from before." * (count > 0)


def run_step_closures() -> None:
    """Does what `torch_xla.sync()` does after its graph: runs closures, and resets the token."""
    xlac.XLAC._set_all_reduce_token(xm._run_step_closures().device, None)


def discard_step_closures(device: torch.device) -> dict[str, Any]:
    """Resets the all-reduce token, which leads to the step's collectives. Pops its closures."""
    xlac.XLAC._set_all_reduce_token(str(device), None)
    context = vars(xm._get_device_context())
    return {name: context.pop(name) for name in list(context) if name.endswith("step_closures")}


def restore_closures(closures: dict[str, Any]) -> None:
    vars(xm._get_device_context()).update(closures)
