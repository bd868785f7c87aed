"""Linear algebra."""

from typing import Any

import torch
from torch import Tensor
from torch_xla.core import xla_builder as xb

from .._runtime import xlac
from .registry import Op, corrects


@corrects("linalg_inv_ex")
def inv_ex(op: Op, input: Tensor, check_errors: bool) -> Any:
    """Gives `info` one element for each matrix."""
    if check_errors:
        return None
    info = torch.zeros(input.shape[:-2], dtype=torch.int32, device=input.device)
    return op.stock()[0], info


def _with_batch(values: Tensor, matrices: Tensor) -> Tensor:
    """Corrects the lazy shape of singular values, whose computation has the right one."""
    shape = [*matrices.shape[:-2], min(matrices.shape[-2:])]
    parameter = xb.mkshape(xb.tensor_shape(values).dtype, shape)
    identity = xb.create_computation("declare_shape", lambda value: value, [parameter])
    return xlac.user_computation("xla::declare_shape", [values], identity)[0]


@corrects("svd")
def batched_svd(op: Op, input: Tensor, some: bool, compute_uv: bool) -> Any:
    """Gives the singular values of a batch their batch dimensions."""
    if input.dim() == 2:
        return None
    with xlac.lazy_mode():  # Eager mode would run the graph while the shape is still wrong.
        u, s, v = op.stock()
        return u, _with_batch(s, input), v


@corrects("_linalg_svd")
def batched_linalg_svd(op: Op, input: Tensor, full: bool, with_uv: bool, _: Any) -> Any:
    """Transposes the matrices of a batch, and not the batch."""
    if input.dim() == 2:
        return None
    with xlac.lazy_mode():
        u, s, vh = op.stock()
        # Stock has swapped the first two dimensions of V.
        return u, _with_batch(s, input), vh.transpose(0, 1).mH if with_uv else vh
