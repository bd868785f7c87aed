"""Adds the tensors that `_XLAC`'s bindings make to the list of live tensors.

Our kernel does the same for the results of ops. See Note [Live tensors].
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import StatusCode, python_error
from .._xla import features, xlac
from .._xla.features import Feature
from .._xla.patches import Function, always, patch

USED_BY = (Feature.EXTENSION, Feature.TOOLS)
_MAKE_TENSORS = """
    _xla_dot_general _xla_quantize_tensor _xla_dequantize_tensor _xla_dynamic_expand
    _xla_dynamic_view _get_xla_tensor_dimension_size _spmd_shard_to_full_shape _xla_all_reduce
    _xla_spmd_all_reduce _xla_all_to_all _xla_all_gather _xla_all_gather_coalesced _xla_send
    _xla_collective_permute _xla_spmd_reduce_scatter _xla_reduce_scatter _from_dlpack
    _xla_reduce_scatter_coalesced _global_tensor_from_cpu_shards
"""
# The positions of the tensors that each binding writes to.
_WRITE_TO_TENSORS = {
    "_xla_all_reduce_inplace": [1],
    "_xla_all_gather_out": [0],
    "_xla_all_gather_coalesced_out": [0],
    "_xla_reduce_scatter_out": [1],
    "_xla_reduce_scatter_coalesced_out": [1],
    "_xla_recv": [0],
    "_xla_sgd_optimizer_step_": [2],  # Its state has no views.
    "_xla_adam_optimizer_step_": [2],
    "_load_local_shards": [0],
    "_replace_xla_tensor": [],
}


def _is_jit_traced(tensor: Any) -> bool:
    if not isinstance(tensor, torch.Tensor):
        return False
    try:
        value = torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]
    except RuntimeError:  # It is a constant that needs a gradient.
        return False
    return value.node().kind() != "prim::Constant"


def refuse_under_jit_trace(op: str, operands: Any) -> None:
    """The tracer sees no binding, and would take its results for constants."""
    is_checked = torch._C._is_tracing() and features.users[Feature.EXTENSION]
    if is_checked and any(map(_is_jit_traced, pytree.tree_leaves(operands))):
        detail = (
            "expected no call under torch.jit.trace, which would keep its result as a constant. "
            "Make it a torch.library.custom_op, or use torch.compile."
        )
        raise python_error(op, detail, StatusCode.UNIMPLEMENTED)


def track_results(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    refuse_under_jit_trace(function.__name__, args)
    _C.track(results := function(*args, **kwargs), args)
    return results


def track_writes(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Stock writes below functionalization, so that a view and its base would not see it."""
    _C.track(given := [*args, *kwargs.values()])
    _C.note_write(given)
    results = track_results(stock, *args, **kwargs)
    if features.users[Feature.EXTENSION] and not kwargs:
        written = pytree.tree_leaves([args[i] for i in _WRITE_TO_TENSORS.get(stock.__name__, ())])
        for each in filter(torch._is_functional_tensor, written):
            torch._functionalize_commit_update(each)
    return results


for name in _MAKE_TENSORS.split():
    patch(xlac.XLAC, name, when=always, used_by=USED_BY)(track_results)
for name in _WRITE_TO_TENSORS:
    patch(xlac.XLAC, name, when=always, used_by=USED_BY)(track_writes)


def patch_and_track(binding: str) -> Callable[[Function], Function]:
    """Is `patch` for a binding that makes tensors. Under `disabled()`, a tool only tracks them."""

    def declare(ours: Function) -> Function:
        @patch(xlac.XLAC, binding, when=always, used_by=USED_BY)
        @functools.wraps(ours)
        def call(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
            is_on = features.users[Feature.EXTENSION]
            results = ours(stock, *args, **kwargs) if is_on else stock(*args, **kwargs)
            _C.track(results, args[:2])  # These bindings take their operands first.
            return results

        return ours

    return declare


@patch(xlac.XLAC, "_xla_tensors_from_aten", when=always, used_by=USED_BY)
def upload(stock: Function, /, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    """`MpDeviceLoader` brings its batches to the device with this binding."""
    results = track_results(stock, *args, **kwargs)
    for source, result in zip(args[0] if args else kwargs["tensors"], results, strict=True):
        _C.note_upload(source, result)
    return results


@patch(xlac.XLAC, "_xla_create_placeholder_tensor", when=always, used_by=USED_BY)
def create_placeholder(stock: Function, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    """`scan` traces on placeholders, which have no values. A tool must not run ops on them."""
    if observer := _C.get_observer():
        observer.on_placeholder()
    return track_results(stock, *args, **kwargs)


@patch(xlac.XLAC, "_spmd_full_to_shard_shape", when=always, used_by=USED_BY)
def full_to_shard_shape(stock: Function, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    """Manual sharding begins here. A tool cannot read or run again what follows."""
    shard = track_results(stock, *args, **kwargs)
    if (observer := _C.get_observer()) and observer.keeps_a_tape:
        observer.tape.mark_shard(shard)
    return shard
