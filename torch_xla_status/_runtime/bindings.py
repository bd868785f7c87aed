"""Every function of torch_xla and torch that we stand in for."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils import checkpoint
from torch_xla._dynamo.dynamo_bridge import Deduper
from torch_xla.experimental.gru import GRU
from torch_xla.stablehlo import XLAExportInterpreter

from .. import _C
from .._debug import hooks
from .._debug.recorder import Recorder
from .._recipes import checkpoints, compiled_outputs, gru, moves, random_state
from ..ffi._handlers import register_custom_call_target
from . import export, sync, xlac
from .user_computation import user_computation

_IN_XLAC: dict[str, Callable[..., Any]] = {
    "_xla_custom_call": _C.custom_call,
    "_xla_tpu_custom_call": _C.tpu_custom_call,
    "_xla_register_custom_call_target": register_custom_call_target,
    "_xla_user_computation": user_computation,
    "_unique_id_for_ir_and_data": compiled_outputs.output_id,
    "_spmd_full_to_shard_shape": hooks.full_to_shard_shape,
    "_get_use_eager_mode": xlac.is_eager,
    "_set_use_eager_mode": xlac.set_eager,
}
# These run a graph: the binding, its name in errors, and the tensors that it computes.
_RUN_A_GRAPH = [
    ("_xla_step_marker", "sync", sync.everything),
    ("_xla_sync_live_tensors", "sync", sync.everything),
    ("_xla_sync_multi", "sync", sync.its_tensors),
    ("_xla_get_cpu_tensors", "read", sync.its_tensors),
    ("_xla_warm_up_cache", "compile", sync.its_tensors),
    ("_run_cached_graph", "compile", sync.nothing_pending),
    ("_xla_wait_device_ops", "wait_device_ops", sync.nothing_pending),
]
for _name, _op, _computes in _RUN_A_GRAPH:
    _IN_XLAC[_name] = sync.around(xlac.stock[_name], _op, _computes)
_IN_XLAC["_xla_step_marker"] = sync.ending_the_step(_IN_XLAC["_xla_step_marker"])
# torch.compile and scan trace graphs that they never run as traced, so neither can their checks.
_TELL_THE_RECORDER = [
    ("_clear_pending_irs", Recorder.discard),
    ("_xla_create_placeholder_tensor", Recorder.pause),
    ("_run_cached_graph", Recorder.note_compiled_graph),
]
for _name, _tell in _TELL_THE_RECORDER:
    _IN_XLAC[_name] = sync.after_telling(_IN_XLAC.get(_name, xlac.stock[_name]), _tell)

# These are written in Python: the owner, the name, and what makes ours of stock's.
_WRAPPED: list[tuple[Any, str, Callable[..., Any]]] = [
    (XLAExportInterpreter, "run_node", export.portably),
    (Deduper, "dedup", compiled_outputs.dropping_duplicates),
    (GRU, "forward", gru.taking_packed_sequences),
    (torch.nn.Module, "_apply", moves.keeping_ties),
    (torch.random, "fork_rng", random_state.forking),
    (checkpoint, "_get_device_module", random_state.device_module),
    (checkpoint.CheckpointFunction, "backward", checkpoints.noting_output_gradients),
    (
        torch.utils.checkpoint,
        "_checkpoint_without_reentrant_generator",
        checkpoints.noting_input_gradients,
    ),
    (checkpoint, "detach_variable", checkpoints.detaching),
    (checkpoint, "_run_fn_with_dynamo_disabled", checkpoints.recomputing),
]

# The owner, the name, stock's function and ours, which Dynamo must take for a builtin too.
_BINDINGS = [
    *(
        (xlac.module, name, xlac.stock[name], _C.as_builtin(name, ours, xlac.stock[name]))
        for name, ours in _IN_XLAC.items()
    ),
    *(
        (owner, name, vars(owner)[name], wrap(getattr(owner, name)))
        for owner, name, wrap in _WRAPPED
    ),
]
# These stay for good, since a step may be running its hooks during a switch.
register_optimizer_step_post_hook(moves.warn_if_stranded)
register_optimizer_step_post_hook(hooks.after_optimizer)


def install() -> None:
    for owner, name, _, ours in _BINDINGS:
        setattr(owner, name, ours)


def restore(keep_graph_runs: bool, keep_recording: bool) -> None:
    kept = [name for name, *_ in _RUN_A_GRAPH] if keep_graph_runs else []
    if keep_recording:
        kept += ["_spmd_full_to_shard_shape", *(name for name, _ in _TELL_THE_RECORDER)]
    for owner, name, stock, ours in _BINDINGS:
        setattr(owner, name, ours if name in kept else stock)
