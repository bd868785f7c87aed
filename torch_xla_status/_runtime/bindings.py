"""Every function of torch_xla that we stand in for."""

from collections.abc import Callable
from typing import Any

from torch_xla.stablehlo import XLAExportInterpreter

from .. import _C
from .._debug.block import Block
from ..ffi._handlers import register_custom_call_target
from . import export, sync, xlac
from .user_computation import user_computation

_IN_XLAC: dict[str, Callable[..., Any]] = {
    "_xla_custom_call": _C.custom_call,
    "_xla_tpu_custom_call": _C.tpu_custom_call,
    "_xla_register_custom_call_target": register_custom_call_target,
    "_xla_user_computation": user_computation,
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
# torch.compile and scan trace graphs that they never run as traced, so neither can their checks.
for _name, _tell in [
    ("_clear_pending_irs", Block.discard),
    ("_xla_create_placeholder_tensor", Block.pause),
]:
    _IN_XLAC[_name] = sync.after_telling_block(xlac.stock[_name], _tell)

_export_node = XLAExportInterpreter.run_node

# The owner, the name, stock's function and ours, which Dynamo must take for a builtin too.
_BINDINGS = [
    *(
        (xlac.module, name, xlac.stock[name], _C.as_builtin(name, ours, xlac.stock[name]))
        for name, ours in _IN_XLAC.items()
    ),
    (XLAExportInterpreter, "run_node", _export_node, export.portably(_export_node)),
]


def install() -> None:
    for owner, name, _, ours in _BINDINGS:
        setattr(owner, name, ours)


def restore(keep_graph_runs: bool) -> None:
    kept = [name for name, *_ in _RUN_A_GRAPH] if keep_graph_runs else []
    for owner, name, stock, ours in _BINDINGS:
        setattr(owner, name, ours if name in kept else stock)
