"""Corrections that many families share, for values that stock computes in the wrong dtype."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .records import Op

NARROW = (torch.bfloat16, torch.float16)


def _computed_wide(function: Callable[..., Any], dtype: torch.dtype, *args: Any) -> Any:
    """Calls `function` with f32 for every narrow float, and rounds its results to `dtype`."""

    def widen(arg: Any) -> Any:
        if isinstance(arg, torch.dtype):
            return torch.float32 if arg in NARROW else arg
        return arg.float() if isinstance(arg, Tensor) and arg.dtype in NARROW else arg

    def narrow(result: Tensor) -> Tensor:
        return result.to(dtype) if result.dtype == torch.float32 else result

    return pytree.tree_map_only(Tensor, narrow, function(*map(widen, args)))


def _result_dtype(args: tuple[Any, ...]) -> torch.dtype:
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    dtypes = [arg for arg in args if isinstance(arg, torch.dtype)]
    dtypes = dtypes or [t.dtype for t in tensors if t.dim()] or [t.dtype for t in tensors]
    return functools.reduce(torch.promote_types, dtypes)


def in_f32(op: Op, *args: Any) -> Any:
    """Computes bf16 and f16 in f32."""
    dtype = _result_dtype(args)
    return _computed_wide(op, dtype, *args) if dtype in NARROW else None


def half_in_f32(op: Op, *args: Any) -> Any:
    """Computes f16 in f32, where nothing overflows on the way."""
    return in_f32(op, *args) if _result_dtype(args) == torch.float16 else None


def _xla_promotes_otherwise(left: Any, right: Any) -> bool:
    """XLA takes the wider type of the two, 0-d or not, where PyTorch may take a third."""
    if not (torch.is_tensor(left) and torch.is_tensor(right)):
        return False
    dtype = torch.result_type(left, right)
    widest = torch.promote_types(left.dtype, right.dtype)
    return dtype != widest or dtype not in (left.dtype, right.dtype)


def common_dtype(op: Op, left: Any, right: Any, *rest: Any) -> Any:
    """Converts mixed operands to the dtype that PyTorch gives them."""
    if not _xla_promotes_otherwise(left, right):
        return None
    dtype = torch.result_type(left, right)
    return op(left.to(dtype), right.to(dtype), *rest)


def common_arithmetic(op: Op, left: Any, right: Any, *rest: Any) -> Any:
    """Converts mixed operands to the dtype that PyTorch gives them."""
    if _xla_promotes_otherwise(left, right) and torch.result_type(left, right) in NARROW:
        # A 0-d factor keeps its digits and its range until the result is rounded.
        return op(left.float(), right.float(), *rest).to(torch.result_type(left, right))
    return common_dtype(op, left, right, *rest)


def rounded(number: float, dtype: torch.dtype) -> float:
    return torch.tensor(number, dtype=torch.float64, device="cpu").to(dtype).item()
