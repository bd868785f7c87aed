"""StableHLO is exported for other compilers, so it keeps stock's forms wherever they are right."""

import json
import threading
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch_xla.stablehlo import XLAExportInterpreter

from .. import _C
from .._C import Target
from .._execution import hooks, steps
from .._execution.tracking import patch_and_track
from .._xla import xlac
from .._xla.patches import Function, always, patch


def is_dynamic(node: torch.fx.Node) -> bool:
    """An xla tensor does not tell: torch_xla marks the dynamic dimensions only as it lowers."""
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    sizes = (size for value in values if torch.is_tensor(value) for size in value.shape)
    return any(isinstance(size, torch.SymInt) for size in sizes)


@patch(XLAExportInterpreter, "run_node", when=always)
def run_node(stock: Function, interpreter: Any, node: torch.fx.Node) -> Any:
    outer = _C.current_export()
    try:
        _C.set_export(Target.DYNAMIC_EXPORT if is_dynamic(node) else Target.EXPORT)
        return stock(interpreter, node)
    finally:
        _C.set_export(outer)


class _OpenComposites(threading.local):
    """Those whose inputs are marked, and whose outputs are not yet."""

    def __init__(self) -> None:
        self.ids: set[str] = set()


_open = _OpenComposites()


@patch_and_track("_xla_mark_tensor")
def mark_tensor(stock: Function, tensor: torch.Tensor, marker: str) -> torch.Tensor:
    """A composite is made only to be exported. Its ops are moved out of `main`, but not a call."""
    if _C.current_export() and not _open.ids:
        return stock(tensor, marker)
    hooks.switch(hooks.Stage.REFUSE, _abandon_composites_at_a_sync, True)
    marked, boundary = stock(tensor, marker), json.loads(marker)
    if boundary["is_input"]:
        _open.ids.add(boundary["id"])
    else:
        _open.ids.discard(boundary["id"])
    _C.set_export(Target.EXPORT if _open.ids else None)
    return marked


def _abandon_composites() -> None:
    if _open.ids:
        _open.ids.clear()
        _C.set_export(None)


@patch(xlac.XLAC, "_get_stablehlo", when=always)
def get_stablehlo(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Given no tensors it exports all that are alive, which a step's earlier values must not be."""
    _abandon_composites()
    for device in list(steps.in_progress):
        steps.drop_snapshots(device)
    return stock(*args, **kwargs)


def _abandon_composites_at_a_sync(run: hooks.Run) -> None:
    if run.ends_step:
        _abandon_composites()
