"""StableHLO is exported for other compilers, so it keeps stock's forms wherever they are right."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import _C


def _is_dynamic(node: torch.fx.Node) -> bool:
    """An xla tensor does not tell: torch_xla marks the dynamic dimensions only as it lowers."""
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    sizes = (size for value in values if torch.is_tensor(value) for size in value.shape)
    return any(isinstance(size, torch.SymInt) for size in sizes)


def portably(run_node: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run_node)
    def stand_in(interpreter: Any, node: torch.fx.Node) -> Any:
        outer = _C.current_export()
        try:
            _C.set_export(_C.Exporting.DYNAMIC if _is_dynamic(node) else _C.Exporting.STATIC)
            return run_node(interpreter, node)
        finally:
            _C.set_export(outer)

    return stand_in
