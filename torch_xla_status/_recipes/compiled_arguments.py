"""Keeps the arguments of a compiled function apart, whatever they shared at its first call."""

import collections
from collections.abc import Sequence
from typing import Any

import torch_xla
from torch import Tensor
from torch._dynamo.output_graph import OutputGraph
from torch.utils import _pytree as pytree
from torch_xla._dynamo import dynamo_bridge

from .. import _C
from .._execution import entry, graphs, lost_tensors
from .._xla import runtime, xlac
from .._xla.patches import Function, always, patch
from .._xla.tensor_info import buffer_id, is_placeholder, is_xla_tensor


def _with_buffers_of_their_own(args: Sequence[Any]) -> list[Any]:
    """Stock gives equal 0-d values one buffer, which a number in the function may have too."""
    buffers = {
        position: buffer_id(arg)
        for position, arg in enumerate(args)
        if is_xla_tensor(arg) and arg.dim() > 0
    }
    users = collections.Counter(buffers.values())

    def stand_in(position: int, arg: Any) -> Any:
        if is_xla_tensor(arg) and arg.dim() == 0 and not is_placeholder(arg):
            return runtime.upload(arg.detach().cpu(), arg.device)
        is_shared = position in buffers and users[buffers[position]] > 1
        return arg.detach().clone() if is_shared else arg

    return [stand_in(position, arg) for position, arg in enumerate(args)]


@patch(dynamo_bridge, "extract_graph_helper", when=always)
def trace(stock: Function, model: Any, traces: dict[Any, tuple[Any, ...]]) -> tuple[Any, ...]:
    """The bridge knows an argument by its buffer, so it gets stand-ins for those that share."""
    args = model.xla_args
    # The bridge begins with a sync. A second whole one would change the device's random numbers.
    xlac.XLAC._xla_sync_live_tensors(runtime.default_device(), [], wait=True)
    model.xla_args = _with_buffers_of_their_own(args)
    try:
        shardings, *rest = stock(model, traces)
    finally:
        model.xla_args = args
    tensors, numbers = dynamo_bridge._split_xla_args_tensor_sym_constant(args)
    if torch_xla.runtime.is_spmd():
        # The bridge has made other tensors of their buffers. Only here does that outlast it.
        graphs.take_back_buffers(list(filter(is_xla_tensor, tensors)))
    # It compares these with those of each call's arguments.
    traces[numbers] = shardings and xlac.XLAC._get_xla_sharding_specs(tensors), *rest
    return traces[numbers]


def _has_xla_inputs(*args: Any, **kwargs: Any) -> bool:
    inputs = args[2] if len(args) == 3 else None
    return isinstance(inputs, list) and any(map(is_xla_tensor, inputs))


@patch(OutputGraph, "call_user_compiler", when=_has_xla_inputs)
def compile_graph(stock: Function, output: Any, graph: Any, inputs: list[Any]) -> Function:
    """A call that writes to one of two views of a tensor is traced lazily instead.

    The compiled graph would take them for separate tensors, or misplace them: an xla view claims
    an offset of 0.
    """
    if output.export:
        return stock(output, graph, inputs)
    if lost_tensors.causes:  # The bridge would discard the graphs of deferred inputs.
        entry.compute("sync", list(filter(is_xla_tensor, inputs)))
    examples = (each.meta.get("example_value") for each in graph.graph.find_nodes(op="placeholder"))
    written = [
        position
        for position, each in enumerate(examples)
        if isinstance(each, Tensor) and not each.is_inference() and each._version > 0
    ]

    def lazily(*args: Any) -> Any:
        results = graph(*args)
        tensors = list(filter(is_xla_tensor, pytree.tree_leaves((results, args))))
        entry.compute("sync", tensors)
        return results

    if written and _C.shares_storage(tuple(inputs), written):
        return lazily
    compiled = stock(output, graph, inputs)
    if not written or getattr(compiled, "__self__", compiled) is graph:
        return compiled
    return lambda *args: (lazily if _C.shares_storage(args, written) else compiled)(*args)
