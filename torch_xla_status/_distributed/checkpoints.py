"""The planners and the manager of a distributed checkpoint under SPMD."""

import dataclasses
from typing import Any

from torch import Tensor
from torch.utils import _pytree as pytree
from torch_xla.distributed.spmd.xla_sharding import unwrap_sharded_tensor

from .. import _C
from .._errors import StatusCode, python_error
from .._execution import entry
from .._xla.patches import Function, always, patch
from .._xla.tensor_info import is_plain_xla_tensor, pending_among

_CHECKPOINT = "torch_xla.experimental.distributed_checkpoint"
_PLANNERS = f"{_CHECKPOINT}.planners"


def _is_on_the_host(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_cpu


@patch(f"{_PLANNERS}:SPMDSavePlanner", "set_up_planner", when=always)
@patch(f"{_PLANNERS}:SPMDLoadPlanner", "set_up_planner", when=always)
def set_up(stock: Function, planner: Any, /, state_dict: Any, *args: Any, **kwargs: Any) -> None:
    """A tensor has no shards until it has been computed."""
    values = map(unwrap_sharded_tensor, pytree.tree_leaves(state_dict))
    entry.compute("sync", pending_among(list(filter(is_plain_xla_tensor, values))))
    stock(planner, state_dict, *args, **kwargs)


@patch(f"{_CHECKPOINT}.manager", "_sharded_cpu_state_dict", when=always)
def snapshot(stock: Function, state_dict: Any) -> Any:
    """Stock's `save_async` copies no CPU tensor, such as Adam's step, which training changes."""
    return stock(pytree.tree_map_only(_is_on_the_host, Tensor.clone, state_dict))


@patch(f"{_PLANNERS}:SPMDSavePlanner", "create_local_plan", when=always)
def plan_save(stock: Function, planner: Any) -> Any:
    """Stock drops every copy of a shard that two of a process's devices hold. We list one."""
    plan, first = stock(planner), dict[Any, Any]()
    for item in plan.items:
        first.setdefault(item.index, item)
    return dataclasses.replace(plan, items=list(first.values()))


@patch(f"{_PLANNERS}:SPMDLoadPlanner", "create_local_plan", when=always)
def plan_load(stock: Function, planner: Any) -> Any:
    """Stock checks only the tensors that are not sharded."""
    for name, tensor in planner.sharded_state_dict.items():
        if (saved := planner.metadata.state_dict_metadata.get(name)) is None:
            detail = f"expected `{name}` to be in the checkpoint."
            raise python_error("load", detail, StatusCode.NOT_FOUND)
        if (size := list(getattr(saved, "size", ()))) != list(tensor.shape):
            found = _C.describe(tensor.global_tensor)
            detail = f"expected `{name}` to have the checkpoint's shape {size}, got {found}."
            raise python_error("load", detail, builtin=ValueError)
    return stock(planner)
