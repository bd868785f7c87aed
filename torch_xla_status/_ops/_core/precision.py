"""Corrections that many families share, for values that stock computes in the wrong dtype."""

import functools

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .op import Op, Result

NARROW = (torch.bfloat16, torch.float16)


def is_past_the_range(number: int, dtype: torch.dtype) -> bool:
    """Whether a narrow integer dtype may not hold it. A signature cannot tell its least value."""
    if dtype not in (torch.uint8, torch.int8, torch.int16, torch.int32):
        return False
    limits = torch.iinfo(dtype)
    return not max(limits.min, -limits.max) <= number <= limits.max


def counter_of(tensor: Tensor) -> torch.dtype:
    """Returns the dtype in which to count its elements. An accelerator is 32-bit."""
    return torch.int32 if tensor.numel() < 2**31 else torch.int64


def _result_dtype(op: Op) -> torch.dtype:
    if given := op.arguments.get("dtype"):
        return given
    tensors = op.tensors
    dtypes = [t.dtype for t in tensors if t.dim()] or [t.dtype for t in tensors]
    return functools.reduce(torch.promote_types, dtypes)


def in_f32(op: Op) -> Result:
    """Computes bf16 and f16 in f32."""
    if (dtype := _result_dtype(op)) not in NARROW:
        return None
    wide = torch.float32
    changed = {"dtype": wide} if op.arguments.get("dtype") else {}
    results = op.mapped(lambda t: t.to(wide) if t.dtype in NARROW else t, **changed)
    return pytree.tree_map_only(Tensor, lambda t: t.to(dtype) if t.dtype == wide else t, results)


def half_in_f32(op: Op) -> Result:
    """Computes f16 in f32, where nothing overflows on the way."""
    return in_f32(op) if _result_dtype(op) == torch.float16 else None


def _unlike_xlas_dtype(op: Op) -> torch.dtype | None:
    """XLA takes the wider type of two tensors, 0-d or not, where PyTorch may take a third."""
    if len(tensors := op.tensors) != 2:
        return None
    dtype, dtypes = torch.result_type(*tensors), [tensor.dtype for tensor in tensors]
    return None if dtype == torch.promote_types(*dtypes) and dtype in dtypes else dtype


def common_dtype(op: Op) -> Tensor | None:
    """Converts mixed operands to the dtype that PyTorch gives them."""
    dtype = _unlike_xlas_dtype(op)
    return op.mapped(lambda tensor: tensor.to(dtype)) if dtype else None


def common_arithmetic(op: Op) -> Tensor | None:
    """Converts mixed operands to the dtype that PyTorch gives them."""
    if (dtype := _unlike_xlas_dtype(op)) in NARROW:
        # A 0-d factor keeps its digits and its range until the result is rounded.
        return op.mapped(Tensor.float).to(dtype)
    return common_dtype(op)


def imaginary_is_true(op: Op) -> Tensor | None:
    """Counts an imaginary number as true."""
    if not any(tensor.is_complex() for tensor in op.tensors):
        return None
    return op.mapped(lambda tensor: tensor != 0 if tensor.is_complex() else tensor)
