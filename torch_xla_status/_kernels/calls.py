"""Adds a traced JAX function to the graph as one node."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.utils import _pytree as pytree
from torch_xla.core import xla_builder as xb

from .. import _C
from .._debug.observing.binding_ops import add_computation
from .._errors import python_error
from .._xla.patches import Function, always, outside_dynamo, patch
from . import tracing
from .packages import require
from .tracing import Traced


def add_to_graph(traced: Traced, tensors: list[Tensor]) -> Sequence[Tensor]:
    """Returns the function's results as a flat sequence."""
    for each in tensors:
        if each.device.type != "xla":
            found = f"{_C.describe(each)} on {each.device}"
            raise python_error(traced.op, f"expected tensors on the xla device, got {found}.")
    if not traced.stage.jaxpr.out_avals:
        return []
    if not tensors:  # Stock's node takes its device from an operand.
        raise python_error(traced.op, "expected at least 1 tensor among the arguments.")
    return add_computation("xla::jax_func", tensors, traced.computation)


@outside_dynamo
def call_function(op: str, function: Function, *args: Any, **kwargs: Any) -> Any:
    traced, tensors = tracing.trace(op, function, args, kwargs)
    return traced.results.unflatten(add_to_graph(traced, tensors))


def _has_no_torchax_tensor(*args: Any, **kwargs: Any) -> bool:
    """Inside `assume_pure`, stock hands the call to torchax."""
    leaves = pytree.tree_leaves((args, kwargs))
    return not any(type(each).__module__.startswith("torchax.") for each in leaves)


@patch(xb, "call_jax", when=_has_no_torchax_tensor, is_imported_by_name=True)
@outside_dynamo
def call_jax(
    stock: Function,
    /,
    jax_func: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    name: str | None = None,
    override_hash: Any = None,
) -> Any:
    """Stock keeps one structure of results for all calls of a function, and never drops one.

    https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/core/xla_builder.py#L916
    """
    config = require("call_jax", "jax").config
    if config.jax_use_shardy_partitioner:  # torch_xla shards with GSPMD.
        config.update("jax_use_shardy_partitioner", False)
    traced, tensors = tracing.trace("call_jax", jax_func, tuple(args), kwargs or {}, override_hash)
    return traced.results.unflatten(add_to_graph(traced, tensors))


@patch(xb, "_jax_to_xla_computation_cache_elements", when=always)
def count_traces(stock: Function) -> int:
    return stock() + len(tracing.cache)
