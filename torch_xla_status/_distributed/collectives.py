"""The collectives of `xla_model`: their arguments, their scales and their outputs."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from torch import Tensor
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import python_error
from .._xla.patches import Function, patch
from .._xla.targets import CPUS
from .._xla.tensor_info import is_plain_xla_tensor
from . import groups as ranks
from .groups import Groups, integer

Tensors = Tensor | list[Tensor]


class _Average(str):
    """A sum that is divided by the size of its group. Only the process group asks for it."""


AVERAGE = _Average(xm.REDUCE_SUM)


def _tensors_in(value: Any) -> list[Tensor]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, Tensor)]


def _is_run(*args: Any, **kwargs: Any) -> bool:
    """False while a compiler traces the call, and on one rank for what is not the device's."""
    if torch.compiler.is_compiling():
        return False
    tensors = [each for value in (*args, *kwargs.values()) for each in _tensors_in(value)]
    is_misplaced = any(each.is_cpu for each in tensors) and ranks.replicas() > 1
    return is_misplaced or any(map(is_plain_xla_tensor, tensors))


def collective(ours: Function) -> Function:
    return patch(xm, ours.__name__, when=_is_run, is_imported_by_name=True)(ours)


def _scaled(tensor: Tensor, scale: float) -> Tensor:
    """An integer is rounded toward zero. 49 * (1 / 49) is less than 1, so that is a division."""
    if scale == 1:
        return tensor
    if tensor.is_floating_point() or tensor.is_complex():
        return tensor * scale
    if scale and math.isclose(1 / scale, divisor := round(1 / scale)) and divisor:
        return tensor.div(divisor, rounding_mode="trunc").to(tensor.dtype)
    return (tensor * int(scale) if scale == int(scale) else tensor.double() * scale).to(
        tensor.dtype
    )


def _stock_can_scale(inputs: list[Tensor]) -> bool:
    """Stock rounds the scale to f32, and then to the tensor's dtype."""
    return all(each.is_floating_point() and each.dtype != torch.float64 for each in inputs)


def _write_scaled(targets: list[Tensor], values: list[Tensor], scale: float) -> None:
    with torch.no_grad():
        scaled = [_scaled(each, scale) for each in values]  # A tensor may be listed twice.
        for target, value in zip(targets, scaled, strict=True):
            target.copy_(value)


def _cannot_be_pinned(value: Any) -> bool:
    """XLA's CPU compiler widens bf16 for an all-reduce, unless its layout is pinned."""
    is_narrow = isinstance(value, Tensor) and value.dtype == torch.bfloat16
    return is_narrow and _C.current_target() in CPUS and ranks.replicas() > 1


def _size_of_own(groups: Groups) -> int:
    rank = xr.global_ordinal()
    return next((len(group) for group in groups if rank in group), ranks.size_of(groups))


@collective
def all_reduce(
    stock: Function,
    reduce_type: str,
    inputs: Tensors,
    scale: float = 1.0,
    groups: Any = None,
    pin_layout: bool = True,
) -> Tensors:
    op, tensors = "all_reduce", _tensors_in(inputs)
    if ranks.replicas() > 1:
        _C.check_operands(op, "inputs", tensors)
    _C.check_reduction(op, str(reduce_type), tensors)
    groups = ranks.checked(op, groups, have_one_size=False)
    is_skipped = xr.world_size() == 1 and not xm.xu.getenv_as("XLA_ALWAYS_ALLREDUCE", bool, False)
    if reduce_type is AVERAGE and not is_skipped:
        scale = 1 / _size_of_own(groups)
    is_scaled = scale == 1 or (_stock_can_scale(tensors) and not is_skipped)
    is_widened = pin_layout and any(map(_cannot_be_pinned, tensors))
    operands = inputs
    if is_widened:
        operands = pytree.tree_map_only(_cannot_be_pinned, Tensor.float, inputs)
    results = stock(str(reduce_type), operands, scale if is_scaled else 1.0, groups, pin_layout)
    if not is_skipped:
        ranks.note_ranks(op, ranks.named_count(groups), _tensors_in(results))
    if is_scaled and not is_widened:
        return results
    rest = 1 if is_scaled else scale
    if isinstance(inputs, Tensor):
        return _scaled(results, rest).to(inputs.dtype)
    _write_scaled(tensors, _tensors_in(results), rest)
    return inputs


def _dim_of(op: str, name: str, dim: Any, tensors: list[Tensor], parts: int = 1) -> int:
    """Returns it counted from the start, which XLA needs."""
    dim = integer(op, name, dim)
    for each in tensors:
        _C.check_dim(op, name, dim, each, parts)
    if dim < 0 and len({each.dim() for each in tensors}) > 1:
        detail = (
            f"expected `{name}` to count from the start, for tensors of several ranks, got {dim}."
        )
        raise python_error(op, detail, builtin=ValueError)
    return dim % tensors[0].dim()


def _into(op: str, output: Any, inputs: Any, shapes: Sequence[list[int]], run: Function) -> Tensors:
    """Stock gives an output the result's shape and dtype, behind PyTorch's back."""
    outputs, tensors = _tensors_in(output), _tensors_in(inputs)
    if len(outputs) != len(tensors) or isinstance(output, Tensor) != isinstance(inputs, Tensor):
        return run(output=output)  # There is none, or stock refuses it.
    if not any(map(Tensor.numel, outputs)):  # As with `out=`, an empty one is resized.
        return run(output=output)
    for each, shape in zip(outputs, shapes, strict=True):
        _C.check_output(op, each, shape)
    wanted = [(shape, each.dtype) for shape, each in zip(shapes, tensors, strict=True)]
    if wanted == [([*each.shape], each.dtype) for each in outputs]:
        return run(output=output)
    with torch.no_grad():
        for each, result in zip(outputs, _tensors_in(run(output=None)), strict=True):
            each.copy_(result.view_as(each))
    return output


def _resized(tensor: Tensor, dim: int, size: int) -> list[int]:
    return [*tensor.shape[:dim], size, *tensor.shape[dim + 1 :]]


@collective
def all_gather(
    stock: Function,
    value: Tensors,
    dim: int = 0,
    groups: Any = None,
    output: Tensors | None = None,
    pin_layout: bool = True,
    channel_id: int | None = None,
    use_global_device_ids: bool | None = None,
) -> Tensors:
    op, tensors = "all_gather", _tensors_in(value)
    _C.check_operands(op, "value", tensors)
    # With its layout pinned, stock pads the value and adds up, which takes any sizes.
    is_padded = pin_layout and output is None and isinstance(value, Tensor)
    given, groups = groups, ranks.checked(op, groups, have_one_size=not is_padded)
    dim = _dim_of(op, "dim", dim, tensors)
    count, named = ranks.size_of(groups), ranks.named_count(groups)
    ranks.refuse_under_spmd(op, named, channel_id)
    if is_padded and named > 1 and xr.world_size() == 1:  # Stock would skip the sum.
        pin_layout = False
    channel = {"channel_id": channel_id, "use_global_device_ids": use_global_device_ids}
    run = functools.partial(
        stock, value, dim, groups if given else None, pin_layout=pin_layout, **channel
    )
    shapes = [_resized(each, dim, each.shape[dim] * count) for each in tensors]
    results = _into(op, output, value, shapes, run)
    if not (is_padded and pin_layout):
        ranks.note_ranks(op, max(named, count), _tensors_in(results))
    return results


@collective
def reduce_scatter(
    stock: Function,
    reduce_type: str,
    input: Tensors,
    scale: float,
    scatter_dim: int,
    shard_count: int,
    groups: Any = None,
    output: Tensors | None = None,
    pin_layout: bool = True,
    channel_id: int | None = None,
    use_global_device_ids: bool | None = None,
) -> Tensors:
    op, tensors = "reduce_scatter", _tensors_in(input)
    _C.check_operands(op, "input", tensors)
    _C.check_reduction(op, str(reduce_type), tensors)
    groups, count = ranks.checked(op, groups), integer(op, "shard_count", shard_count)
    named = max(ranks.named_count(groups), count)
    ranks.refuse_under_spmd(op, named, channel_id)
    if groups or channel_id is None:
        ranks.check_count(op, "shard_count", count, groups)
    dim = _dim_of(op, "scatter_dim", scatter_dim, tensors, count)
    scale = 1 / count if reduce_type is AVERAGE else scale
    is_scaled = scale == 1 or _stock_can_scale(tensors)

    def run(output: Tensors | None) -> Tensors:
        args = str(reduce_type), input, scale if is_scaled else 1.0, dim, count, groups, output
        results = stock(*args, pin_layout, channel_id, use_global_device_ids)
        ranks.note_ranks(op, named, _tensors_in(results))
        if not is_scaled:
            _write_scaled(_tensors_in(results), _tensors_in(results), scale)
        return results

    shapes = [_resized(each, dim, each.shape[dim] // count) for each in tensors]
    return _into(op, output, input, shapes, run)


@collective
def all_to_all(
    stock: Function,
    value: Tensor,
    split_dimension: int,
    concat_dimension: int,
    split_count: int,
    groups: Any = None,
    pin_layout: bool = True,
) -> Tensor:
    op, tensors = "all_to_all", _tensors_in(value)
    _C.check_operands(op, "value", tensors)
    groups, count = ranks.checked(op, groups), integer(op, "split_count", split_count)
    ranks.refuse_under_spmd(op, named := max(ranks.named_count(groups), count))
    ranks.check_count(op, "split_count", count, groups)
    split = _dim_of(op, "split_dimension", split_dimension, tensors, count)
    concat = _dim_of(op, "concat_dimension", concat_dimension, tensors)
    result = stock(value, split, concat, count, groups, pin_layout)
    ranks.note_ranks(op, named, [result])
    return result


@collective
def collective_permute(stock: Function, value: Tensor, pairs: Any) -> Tensor:
    op = "collective_permute"
    _C.check_operands(op, "value", _tensors_in(value))
    _C.check_pairs(op, pairs := ranks.lists_of_ranks(op, "pairs", pairs))
    ranks.refuse_under_spmd(op, ranks.named_count(pairs))
    ranks.note_ranks(op, ranks.named_count(pairs), [result := stock(value, pairs)])
    return result


@collective
def collective_broadcast(
    stock: Function,
    tensors: list[Tensor],
    root_ordinal: int = 0,
    groups: Any = None,
    pin_layout: bool = True,
) -> None:
    """Stock multiplies the other ranks' values by 0, which makes NaN of an infinity."""
    op = "collective_broadcast"
    if isinstance(tensors, Tensor):  # Stock would go through its rows, and reduce a copy.
        tensors = [tensors]
    groups, root = ranks.checked(op, groups, False), integer(op, "root_ordinal", root_ordinal)
    if not (root >= 0 and torch.distributed.is_initialized()):  # A process group checks its own.
        _C.check_rank(op, "root_ordinal", root, max(xr.world_size(), ranks.named_count(groups)))
    # As data, it leaves every rank with the same graph.
    is_other = torch.tensor(xr.global_ordinal() != root, device="cpu")
    with torch.no_grad():
        for each in tensors:
            each.masked_fill_(xm.send_cpu_data_to_device(is_other, each.device)[0], 0)
    xm.all_reduce(xm.REDUCE_SUM, tensors, groups=groups, pin_layout=pin_layout)
