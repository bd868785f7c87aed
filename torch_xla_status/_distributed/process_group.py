"""The `xla` process group of torch.distributed. Its tensors then go to `xla_model`."""

from typing import Any

import torch.distributed as dist
from torch import Tensor

from .. import _C
from .._errors import StatusCode, python_error
from .._xla.patches import Function, always, patch
from .collectives import AVERAGE

_GROUP = "torch_xla.distributed.xla_backend:ProcessGroupXla"
_KINDS = "SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR"


def method(ours: Function) -> Function:
    return patch(_GROUP, ours.__name__, when=always)(ours)


@method
def _get_reduce_type(stock: Function, group: Any, reduce_op: Any) -> str:
    name = getattr(reduce_op, "op", reduce_op).name
    if name not in _KINDS:
        detail = f"expected one of {', '.join(_KINDS)}, got {name}."
        raise python_error("ReduceOp", detail, StatusCode.UNIMPLEMENTED, NotImplementedError)
    return AVERAGE if name == "AVG" else stock(group, reduce_op)


def _check_list(op: str, group: Any, name: str, tensors: list[Tensor], like: Tensor) -> None:
    _C.check_count(op, f"the length of `{name}`", len(tensors), group.size())
    for each in tensors:
        if each.device.type == "xla":
            _C.check_output(op, each, like.shape)


def _require_all_ranks(op: str, group: Any) -> None:
    if group._mesh and len(group._mesh[0]) < dist.get_world_size():
        detail = f"expected a group of all ranks, since torch_xla's `{op}` takes no other."
        raise python_error(op, detail, StatusCode.UNIMPLEMENTED, NotImplementedError)


@method
def allgather(
    stock: Function, group: Any, outputs: Any, inputs: Any, /, *args: Any, **kwargs: Any
) -> Any:
    for tensors, like in zip(outputs, inputs, strict=True):
        _check_list("all_gather", group, "tensor_list", tensors, like)
    return stock(group, outputs, inputs, *args, **kwargs)


@method
def reduce_scatter(stock: Function, group: Any, outputs: Any, inputs: Any, opts: Any) -> Any:
    for tensors in inputs:
        _C.check_count("reduce_scatter", "the length of `input_list`", len(tensors), group.size())
    # Stock joins the inputs along their first dimension.
    inputs = [[each.reshape(1) if each.dim() == 0 else each for each in part] for part in inputs]
    return stock(group, outputs, inputs, opts)


@method
def broadcast(stock: Function, group: Any, tensors: Any, opts: Any) -> Any:
    _C.check_operands("broadcast", "tensor", tensors)
    _C.check_rank("broadcast", "src", opts.rootRank, group.size())
    return stock(group, tensors, opts)


@method
def reduce(stock: Function, group: Any, tensors: Any, opts: Any) -> Any:
    _C.check_rank("reduce", "dst", opts.rootRank, group.size())
    _require_all_ranks("reduce", group)
    return stock(group, tensors, opts)


@method
def gather(stock: Function, group: Any, outputs: Any, inputs: Any, opts: Any) -> Any:
    """Stock takes the root's rank in the group for its rank in the world."""
    _C.check_rank("gather", "dst", opts.rootRank, group.size())
    for tensors, like in zip(outputs, inputs, strict=False):
        _check_list("gather", group, "gather_list", tensors, like)
    opts.rootRank = dist.get_global_rank(group, opts.rootRank)
    return stock(group, outputs, inputs, opts)


@method
def scatter(stock: Function, group: Any, outputs: Any, inputs: Any, opts: Any) -> Any:
    _C.check_rank("scatter", "src", opts.rootRank, group.size())
    _require_all_ranks("scatter", group)
    for tensors in inputs:
        _C.check_count("scatter", "the length of `scatter_list`", len(tensors), group.size())
    return stock(group, outputs, inputs, opts)


@method
def alltoall(stock: Function, group: Any, outputs: Any, inputs: Any, opts: Any) -> Any:
    _require_all_ranks("all_to_all", group)
    _C.check_count("all_to_all", "the length of `input_tensor_list`", len(inputs), group.size())
    _check_list("all_to_all", group, "output_tensor_list", outputs, inputs[0])
    return stock(group, outputs, inputs, opts)


@method
def alltoall_base(
    stock: Function, group: Any, output: Tensor, input: Tensor, *args: Any, **kwargs: Any
) -> Any:
    _require_all_ranks("all_to_all_single", group)
    _C.check_output("all_to_all_single", output, input.shape)
    return stock(group, output, input, *args, **kwargs)
