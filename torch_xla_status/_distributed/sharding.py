"""`mark_sharding`, and the sharding of a loader's batches."""

import copy
import math
from typing import Any, NoReturn

import numpy as np
import torch
import torch_xla.runtime as xr
from torch import Tensor
from torch_xla.distributed import spmd
from torch_xla.distributed.spmd import ShardingSpec, xla_sharding

from .. import _C
from .._errors import classifier, python_error
from .._execution import loops
from .._recipes.moves import is_tied
from .._xla import runtime, xlac
from .._xla.patches import Function, always, patch


def _is_a_tensor(tensor: Any = None, *rest: Any, **options: Any) -> bool:
    return isinstance(tensor, Tensor)


@patch(xlac.XLAC, "_xla_mark_sharding", when=_is_a_tensor)
def mark_sharding(stock: Function, tensor: Tensor, /, *args: Any) -> None:
    op = "mark_sharding"
    _C.check_spmd(op, runtime.is_spmd())
    _C.check_operands(op, "t", [tensor])
    existing = xlac.XLAC._get_xla_sharding_spec(tensor)
    # Rules by name give an embedding and its head opposite specs. The first one holds.
    if existing and is_tied(tensor):
        return
    if (observer := _C.get_observer()) and observer.runs_nothing:  # It may have no data to shard.
        return xlac.XLAC._xla_annotate_custom_sharding(tensor, *args)
    loops.before_sharding(tensor)
    try:
        stock(tensor, *args)
    except RuntimeError as error:
        # A wait before every mark would stall each step.
        if classifier.is_still_being_computed(error):
            xlac.XLAC._xla_wait_device_ops([])
            return stock(tensor, *args)
        if not classifier.is_sharded_already(error):
            raise
        # The sharding may be the compiler's, of a result that the program left pending.
        if observer and observer.computes_each_op:
            return xlac.XLAC._xla_annotate_custom_sharding(tensor, *args)
        detail = (
            f"expected {_C.describe(tensor)} to have no other sharding, got one that has "
            f"{existing}. Call clear_sharding() first, or mark a result that is computed from it."
        )
        raise python_error(op, detail) from None


def _partitions_each_op(*args: Any, **kwargs: Any) -> bool:
    is_eager = not torch.compiler.is_compiling() and xlac.XLAC._get_use_eager_mode()
    return is_eager and runtime.is_spmd() and xr.global_runtime_device_count() > 1


@patch(spmd, "enable_manual_sharding", when=_partitions_each_op)
@patch(xla_sharding, "enable_manual_sharding", when=_partitions_each_op)
def refuse_manual_sharding(stock: Function, /, *args: Any, **kwargs: Any) -> NoReturn:
    """The partitioner aborts the process on a graph that has only the start of a manual region."""
    detail = (
        "expected eager mode to be off, since a manually sharded region must be one graph. "
        "Run the region in torch_xla.compile()."
    )
    raise python_error("enable_manual_sharding", detail)


@patch(ShardingSpec, "__post_init__", when=always)
def make_spec(stock: Function, spec: Any) -> None:
    """`mark_sharding` checks a spec, and replicates over the axes that it leaves out."""
    spec.mesh.get_op_sharding(axes := tuple(spec.partition_spec))
    if not axes:
        return stock(spec)
    tiles, groups, replicas, kind = spec.mesh._get_op_sharding_args(axes)
    spec._tile_assignment, spec._sharding_type = tiles, spmd.ShardingType(kind)
    spec._group_assignment, spec._replication_groups = groups, replicas


@patch(ShardingSpec, "xla_spec", when=always)
def spec_for(stock: Function, spec: Any, t: Tensor) -> Any:
    """With `minibatch`, stock deals rows out in the devices' order, and fills up with zeros."""
    _C.check_spmd("ShardingSpec", runtime.is_spmd())
    if spec.minibatch and spec.can_apply(t):
        first, sizes = next(iter(spec.partition_spec), None), spec.mesh.mesh_shape
        axes = () if first is None else first if isinstance(first, tuple) else [first]
        places = (spec.mesh.get_axis_name_idx(a) if isinstance(a, str) else a for a in axes)
        shards, devices = math.prod(sizes[place] for place in places), int(spec.mesh.size())
        if xr.process_count() > 1:
            _C.check_minibatch("ShardingSpec", shards, devices)
        elif shards != devices or np.ravel(spec._tile_assignment).tolist() != [*range(devices)]:
            # The only process has the whole batch.
            (spec := copy.copy(spec)).minibatch = False
    return stock(spec, t)
