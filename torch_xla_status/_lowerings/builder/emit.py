"""Adds a computation of ours to the graph, as one node."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_xla.core import xla_builder as xb

from ... import _C
from ..._xla import xlac
from ..._xla.targets import is_for_one_cpu_device
from .hlo import Op, broadcast_to, widened

Value = TypeVar("Value")


def cached(key: Hashable, build: Callable[[], tuple[Value, int]]) -> Value:
    """Finds a value in the cache of computations. `build` returns it and its size in bytes."""

    def with_its_key() -> tuple[tuple[Value, Hashable], int]:
        value, size = build()
        return (value, key), size  # A function is told by its address, so it must stay alive.

    return _C.find_or_build(repr(key), with_its_key)[0]


def lower(
    build: Callable[..., Any],
    operands: Sequence[Tensor],
    dtypes: Sequence[torch.dtype],
    **options: Hashable,
) -> tuple[Tensor, ...]:
    """Returns `build(*operands, **options)` as tensors of `dtypes`. Options become constants."""
    described = (xlac.xla_shape(operand, "") for operand in operands)
    shapes = tuple((shape["type"], tuple(shape["sizes"])) for shape in described)

    def root(*parameters: Op) -> Op:
        results = build(*parameters, **options)
        return xb.Op.tuple(results) if isinstance(results, tuple) else results

    def create() -> tuple[xlac.Computation, int]:
        new = xb.create_computation(build.__name__, root, [xb.mkshape(*each) for each in shapes])
        return new, xlac.bytes_of(new)

    computation = cached((build, shapes, *options.items(), is_for_one_cpu_device()), create)
    results = xlac.user_computation(f"xla::{build.__name__}", operands, computation)
    # torch_xla reads the dtype off the XLA type, which loses downcast ones.
    return tuple(
        result if result.dtype == dtype else result.to(dtype)
        for result, dtype in zip(results, dtypes, strict=True)
    )


@functools.cache
def xla_type(dtype: torch.dtype) -> str:
    """Returns the type in which the device holds a dtype."""
    return xlac.xla_shape(torch.empty((), dtype=dtype, device="cpu"), "")["type"]


@functools.cache
def _on_common_operands(formula: Callable[..., Op]) -> Callable[..., Op]:
    @functools.wraps(formula)
    def build(*operands: Op, result: str, **options: Any) -> Op:
        shape = torch.broadcast_shapes(*(operand.shape().sizes for operand in operands))
        common = (broadcast_to(operand.cast(widened(result)), shape) for operand in operands)
        return formula(*common, **options).cast(result)

    return build


def elementwise(
    formula: Callable[..., Op], dtype: torch.dtype, *operands: Any, **options: Hashable
) -> Tensor:
    """Applies `formula` to tensors and numbers, broadcast and in `dtype`, or in f32 if narrower.

    The numbers are inputs of the graph, so that a new value compiles nothing.
    """
    device = next(each.device for each in operands if xlac.is_xla_tensor(each))
    wide = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.int64

    def on_device(operand: Any) -> Tensor:
        if xlac.is_xla_tensor(operand):
            return operand
        return torch.as_tensor(operand, dtype=wide, device="cpu").to(device)

    tensors = [on_device(operand) for operand in operands]
    return lower(_on_common_operands(formula), tensors, [dtype], result=xla_type(dtype), **options)[
        0
    ]
