"""Short forms of the xla_builder calls that the lowerings share."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch_xla.core import xla_builder as xb

from ..._xla.emit import xla_type

Op = Any  # xla_builder.Op, which has no annotations.
Combine = Callable[[Op, Op], Op]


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
    literal = torch.tensor(value, dtype=source, device="cpu")
    is_rounded = dtype == "f32" and xla_type(torch.float64) == "bf16"  # As XLA_USE_BF16 has it.
    if is_rounded and (literal.bfloat16() != literal).any():
        return constant(like, literal.float().view(torch.int32).tolist(), "s32").bitcast("f32")
    return xb.Op.constant(like.builder(), literal).cast(dtype)


def full(like: Op, value: float, shape: Sequence[int], dtype: str | None = None) -> Op:
    return constant(like, value, dtype).broadcast(shape)


def full_like(like: Op, value: float) -> Op:
    return full(like, value, shape_of(like))


def absolute(op: Op) -> Op:
    return xb.mkop("Abs", (op.op,))


def to_int32(op: Op) -> Op:
    return op.cast("s32")


def negation(op: Op) -> Op:
    return xb.mkop("Not", (op.op,))


def shifted_right(op: Op, bits: Op) -> Op:
    return xb.mkop("ShifRight", (op.op, bits.op))  # As torch_xla spells it, except in its `>>`.


def total(terms: Iterable[Op]) -> Op:
    return functools.reduce(operator.add, terms)


def where(condition: Op, chosen: Op | float, other: Op | float) -> Op:
    """Selects between two arrays, or between an array and a number."""
    if not isinstance(chosen, xb.Op):
        chosen = full_like(other, chosen)
    return condition.select(chosen, other if isinstance(other, xb.Op) else full_like(chosen, other))


def stack(ops: Sequence[Op], dim: int) -> Op:
    shape = shape_of(ops[0])
    return xb.Op.concat_in_dim([op.reshape([*shape[:dim], 1, *shape[dim:]]) for op in ops], dim)


def as_pairs(op: Op) -> Op:
    """Puts the two parts of complex numbers in a last dimension."""
    return stack([xb.mkop(part, (op.op,)) for part in ("Real", "Imag")], len(shape_of(op)))


def move_dim(op: Op, source: int, target: int) -> Op:
    order = [dim for dim in range(len(shape_of(op))) if dim != source]
    return op.transpose([*order[:target], source, *order[target:]])


def iota(like: Op, dim: int, dtype: str) -> Op:
    return xb.Op.iota(like.builder(), xb.mkshape(dtype, shape_of(like)), dim)


def count_up(like: Op, count: int) -> Op:
    return iota(full(like, 0, [count]), 0, dtype_of(like))


def positions(like: Op) -> Op:
    """Numbers the elements. Stock's arange would be a literal of that size."""
    shape = shape_of(like)
    count = math.prod(shape)
    return count_up(constant(like, 0, index_dtype(count)), count).reshape(shape)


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


def loop(count: int, body: Callable[..., Sequence[Op]], state: Sequence[Op]) -> list[Op]:
    """Replaces `state` with `body(turn, *state)`, `count` times. The body may use nothing else."""
    result = state[0].mkwhile(
        [constant(state[0], 0, "s32"), *state],
        lambda turn, *_: turn < constant(turn, count),
        lambda turn, *state: [turn + constant(turn, 1), *body(turn, *state)],
    )
    return [result.get_tuple_element(position + 1) for position in range(len(state))]


def row_at(array: Op, position: Op) -> Op:
    _, *shape = shape_of(array)
    origin = [constant(position, 0)] * len(shape)
    return array.dynamic_slice([position, *origin], [1, *shape]).reshape(shape)


def with_row(array: Op, position: Op, row: Op) -> Op:
    origin = [constant(position, 0)] * len(shape_of(row))
    return array.dynamic_update_slice(row.broadcast([1]), [position, *origin])


def combiner(function: Combine, like: Op) -> Any:
    """Returns `function` as the scalar computation of a reduction or a scatter."""
    return xb.create_computation("combine", function, [xb.mkshape(dtype_of(like), ())] * 2)


def reduce(op: Op, function: Combine, start: float, dims: Sequence[int]) -> Op:
    return op.reduce(constant(op, start), combiner(function, op), list(dims))


def restore_dims(reduced: Op, like: Op, dims: Sequence[int]) -> Op:
    """Repeats a reduction of `like` along the `dims` that it lost."""
    shape = shape_of(like)
    return reduced.broadcast_in_dim(shape, [dim for dim in range(len(shape)) if dim not in dims])


def reduce_window(
    op: Op, function: Combine, start: float, windows: Mapping[int, tuple[int, int]]
) -> Op:
    """Reduces each dimension in `windows` over (size, stride)."""
    pairs = [windows.get(dim, (1, 1)) for dim in range(len(shape_of(op)))]
    sizes, strides = zip(*pairs, strict=True)
    return op.reduce_window(constant(op, start), combiner(function, op), sizes, strides)


def sort(ops: Sequence[Op], precedes: Callable[..., Op], dim: int) -> list[Op]:
    """Sorts several arrays as one, stably. `precedes` takes two elements of each in turn."""
    scalars = [xb.mkshape(dtype_of(op), ()) for op in ops for _ in range(2)]
    result = xb.Op.sort(ops, xb.create_computation("precedes", precedes, scalars), dim, True)
    return [result.get_tuple_element(position) for position in range(len(ops))]
