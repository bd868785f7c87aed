"""Lists the tensors that torch_xla's bindings make. The kernel lists those of ops."""

from typing import Any

import torch

from .. import _C
from . import xlac
from .needs import Need
from .patches import Function, always, patch

_MAKE_TENSORS = """
    _xla_user_computation _xla_custom_call _xla_tpu_custom_call _xla_dot_general _xla_cast_int4
    _xla_quantize_tensor _xla_dequantize_tensor _xla_mark_tensor _xla_dynamic_expand
    _xla_dynamic_view _get_xla_tensor_dimension_size _spmd_full_to_shard_shape
    _spmd_shard_to_full_shape _xla_all_reduce _xla_spmd_all_reduce _xla_all_to_all _xla_all_gather
    _xla_all_gather_coalesced _xla_collective_permute _xla_send _xla_spmd_reduce_scatter
    _xla_reduce_scatter _xla_reduce_scatter_coalesced _run_stablehlo
    _global_tensor_from_cpu_shards _from_dlpack _xla_create_placeholder_tensor
"""
_WRITE_TO_TENSORS = """
    _xla_all_reduce_inplace _xla_all_gather_out _xla_all_gather_coalesced_out _xla_recv
    _xla_reduce_scatter_out _xla_reduce_scatter_coalesced_out _xla_sgd_optimizer_step_
    _xla_adam_optimizer_step_ _load_local_shards _replace_xla_tensor _to_dlpack
"""


def making_tensors(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    results = stock(*args, **kwargs)
    _C.track(results)
    _C.inherit_layout(results, args)
    return results


def writing_to_tensors(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    written = [*args, *kwargs.values()]
    _C.track(written)
    _C.forget_values(written)
    return making_tensors(stock, *args, **kwargs)


for name in _MAKE_TENSORS.split():
    patch(xlac.module, name, when=always, stays_for=[Need.TOOLS])(making_tensors)
for name in _WRITE_TO_TENSORS.split():
    patch(xlac.module, name, when=always, stays_for=[Need.TOOLS])(writing_to_tensors)


@patch(xlac.module, "_xla_tensors_from_aten", when=always, stays_for=[Need.TOOLS])
def upload(stock: Function, /, *args: Any, **kwargs: Any) -> list[torch.Tensor]:
    """It is how a device loader brings its batches."""
    results = making_tensors(stock, *args, **kwargs)
    for source, result in zip(args[0] if args else kwargs["tensors"], results, strict=True):
        _C.note_upload(source, result)
    return results
