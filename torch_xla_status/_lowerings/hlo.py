"""Short forms of the xla_builder calls that the lowerings share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch_xla.core import xla_builder as xb

Op = Any  # xla_builder.Op, which has no annotations.


def shape_of(op: Op) -> list[int]:
    return list(op.shape().sizes)


def dtype_of(op: Op) -> str:
    return op.shape().dtype


def is_integral(dtype: str) -> bool:
    return dtype[0] in "su"


def widened(dtype: str) -> str:
    """Returns the type in which CPU computes on values of this one."""
    return "f32" if dtype in ("bf16", "f16") else dtype


def broadcast_to(op: Op, shape: Sequence[int]) -> Op:
    """Broadcasts as PyTorch does, from the last dimension."""
    if shape_of(op) == list(shape):
        return op
    return op.broadcast_in_dim(list(shape), list(range(len(shape) - len(shape_of(op)), len(shape))))


def constant(like: Op, value: float | Sequence[Any], dtype: str | None = None) -> Op:
    """Returns a constant in the builder of `like`, of its type unless `dtype` says otherwise."""
    dtype = dtype or dtype_of(like)
    source = torch.int64 if is_integral(dtype) else torch.float64
    return xb.Op.constant(like.builder(), torch.tensor(value, dtype=source, device="cpu")).cast(
        dtype
    )


def full(like: Op, value: float, shape: Sequence[int], dtype: str | None = None) -> Op:
    return constant(like, value, dtype).broadcast(shape)


def full_like(like: Op, value: float) -> Op:
    return full(like, value, shape_of(like))


def iota(like: Op, dim: int, dtype: str) -> Op:
    return xb.Op.iota(like.builder(), xb.mkshape(dtype, shape_of(like)), dim)


def index_dtype(*counts: int) -> str:
    """Returns the narrowest type that counts this far, with room for padding."""
    return "s32" if max(counts) < 2**30 else "s64"


def lowest(dtype: str) -> float:
    if dtype[0] == "s":
        return -(2 ** (int(dtype[1:]) - 1))
    return 0 if dtype[0] == "u" else -math.inf


def pad(op: Op, value: float, edges: Mapping[int, tuple[int, int, int]]) -> Op:
    """Pads each dimension in `edges` by (before, after, between); a negative edge crops."""
    config = [edges.get(dim, (0, 0, 0)) for dim in range(len(shape_of(op)))]
    return op.pad(constant(op, value), config) if any(map(any, config)) else op


def take(op: Op, dim: int, index: Op) -> Op:
    """Gathers along `dim`, and puts the dimensions of `index` in its place."""
    shape = shape_of(op)
    rank = len(shape_of(index))
    return xb.mkop(
        "Gather",
        (op.op, index.op),
        offset_dims=[*range(dim), *range(dim + rank, len(shape) + rank - 1)],
        collapsed_slice_dims=[dim],
        start_index_map=[dim],
        index_vector_dim=rank,
        slice_sizes=[*shape[:dim], 1, *shape[dim + 1 :]],
    )


def combiner(function: Callable[[Op, Op], Op], like: Op) -> Any:
    """Returns `function` as the scalar computation of a reduction or a scatter."""
    return xb.create_computation("combine", function, [xb.mkshape(dtype_of(like), ())] * 2)


def reduce(op: Op, function: Callable[[Op, Op], Op], start: float, dims: Sequence[int]) -> Op:
    return op.reduce(constant(op, start), combiner(function, op), list(dims))


def restore_dims(reduced: Op, like: Op, dims: Sequence[int]) -> Op:
    """Repeats a reduction of `like` along the `dims` that it lost."""
    shape = shape_of(like)
    return reduced.broadcast_in_dim(shape, [dim for dim in range(len(shape)) if dim not in dims])


def reduce_window(
    op: Op, function: Callable[[Op, Op], Op], start: float, windows: Mapping[int, tuple[int, int]]
) -> Op:
    """Reduces each dimension in `windows` over (size, stride)."""
    sizes, strides = zip(
        *(windows.get(dim, (1, 1)) for dim in range(len(shape_of(op)))), strict=True
    )
    return op.reduce_window(constant(op, start), combiner(function, op), sizes, strides)
