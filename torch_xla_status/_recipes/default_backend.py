"""Lets torch.compile() work on xla with no backend named. Inductor has no code for the device."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._xla.patches import Function, patch
from .._xla.tensor_info import is_xla_tensor


def _computes_on_xla(wrapper: Any = None, graph: Any = None, *rest: Any, **options: Any) -> bool:
    nodes = graph.graph.nodes if isinstance(graph, torch.fx.GraphModule) else ()
    examples = pytree.tree_leaves([node.meta.get("example_value") for node in nodes])
    return any(map(is_xla_tensor, examples))


@patch(torch._TorchCompileInductorWrapper, "__call__", when=_computes_on_xla)
def compile_with_openxla(stock: Function, wrapper: Any, graph: Any, inputs: list[Any]) -> Function:
    return torch._dynamo.lookup_backend("openxla")(graph, inputs)
