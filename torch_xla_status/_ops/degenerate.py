"""Tensors with no dimensions, or no elements."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .registry import Op, corrects


def _lift(value: Any) -> Any:
    return value.reshape(1) if isinstance(value, Tensor) and value.dim() == 0 else value


@corrects(
    *("amax", "amin", "argmax", "argmin", "max.dim", "min.dim", "all.dim", "any.dim"),
    *("sum.dim_IntList", "mean.dim", "prod.dim_int", "logsumexp", "linalg_vector_norm"),
    *("std.correction", "var.correction", "std_mean.correction", "var_mean.correction"),
    *("norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype", "cumsum", "cumprod", "cummax", "flip"),
    *("_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
    *("sort", "sort.stable", "topk", "kthvalue", "index_select", "index_add", "index_copy"),
    *("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_add"),
    "scatter_reduce.two",
)
def along_a_scalar(op: Op, input: Tensor, *rest: Any) -> Any:
    """Gives a 0-d tensor the one dimension that `dim` may name."""
    if input.dim() > 0 or not any(type(arg) is int or (type(arg) is list and arg) for arg in rest):
        return None
    result = op(_lift(input), *map(_lift, rest))
    return pytree.tree_map(lambda tensor: tensor.reshape(()), result)


@corrects("gather")
def gather_with_scalars(op: Op, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Any:
    """Handles a 0-d `input` or `index`, and an empty `index`."""
    if index.numel() == 0:
        return input.new_zeros(index.shape)
    if input.dim() and index.dim():
        return None
    return op(_lift(input), dim, _lift(index), *rest).reshape(index.shape)


@corrects(
    *("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_add"),
    *("scatter_reduce.two", "index_copy", "index_add"),
)
def write_scalars(op: Op, input: Tensor, dim: int, index: Tensor, *rest: Any) -> Any:
    """Handles a 0-d `index` or source, and an empty `index`."""
    if index.numel() == 0:
        return input.clone()
    if input.dim() != 1 or all(_lift(arg) is arg for arg in (index, rest[0])):
        return None
    return op(input, dim, _lift(index), _lift(rest[0]), *rest[1:])


@corrects(
    "index_fill.int_Scalar",
    "index_fill.int_Tensor",
    "index_fill_.int_Scalar",
    "index_fill_.int_Tensor",
)
def fill_a_scalar(op: Op, input: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    """Gives a 0-d tensor the one dimension that `dim` may name."""
    if input.dim() > 0:
        return None
    target = input if op.overload._schema.is_mutable else input.clone()
    return target.fill_(value) if index.numel() else target


@corrects(
    *(
        "cumsum",
        "cumprod",
        "cummax",
        "_softmax",
        "_log_softmax",
        "pixel_shuffle",
        "pixel_unshuffle",
    ),
    *("_linalg_svd", "svd", "_linalg_slogdet", "logdet", "_linalg_eigh", "linalg_inv_ex", "qr"),
    *("cholesky", "inverse", "linalg_pinv.atol_rtol_tensor", "diagonal_copy", "repeat"),
    *("logsumexp", "prod", "prod.dim_int", "linalg_vector_norm", "argmax", "argmin"),
    *("constant_pad_nd", "topk", "kthvalue", "glu", "trace"),
)
def of_nothing(op: Op, input: Tensor, *rest: Any) -> Any:
    """Takes the result for an empty tensor from CPU, which needs no values for it."""
    if input.numel() > 0:
        return None

    def blank(tensor: Tensor) -> Tensor:
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")

    result = op(*pytree.tree_map_only(Tensor, blank, (input, *rest)))
    return pytree.tree_map(lambda tensor: tensor.to(input.device), result)


@corrects("repeat")
def repeat_no_times(op: Op, input: Tensor, repeats: list[int]) -> Any:
    """Handles a repeat count of 0."""
    if 0 not in repeats:
        return None
    sizes = [1] * (len(repeats) - input.dim()) + list(input.shape)
    return input.new_zeros([size * times for size, times in zip(sizes, repeats, strict=True)])
