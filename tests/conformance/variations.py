"""Ways to turn one of PyTorch's sample inputs into another. Each returns new (args, kwargs)."""

import math

import torch
from torch.utils import _pytree as pytree

DTYPES = [
    *(torch.float64, torch.float32, torch.bfloat16, torch.float16, torch.complex64),
    *(torch.int64, torch.int32, torch.uint8, torch.bool),
]
LARGE = 80_000  # Elements.


class NothingToDraw(Exception):
    """The op has no sample that this kind of case could be made from."""


def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if torch.is_tensor(leaf)]


def _is_sizes(value):
    return isinstance(value, list | tuple) and all(type(number) is int for number in value)


def _replace_one(rng, inputs, is_candidate, replace):
    args, kwargs = inputs
    leaves, structure = pytree.tree_flatten((list(args), kwargs), is_leaf=_is_sizes)
    candidates = [i for i, leaf in enumerate(leaves) if is_candidate(leaf)]
    if not candidates:
        raise NothingToDraw
    chosen = rng.choice(candidates)
    leaves[chosen] = replace(leaves[chosen])
    return pytree.tree_unflatten(leaves, structure)


def with_one_dtype_changed(rng, inputs):
    def convert(tensor):
        return tensor.to(rng.choice([dtype for dtype in DTYPES if dtype != tensor.dtype]))

    return _replace_one(rng, inputs, torch.is_tensor, convert)


def with_usual_dtypes(inputs):
    """Yields the call with f32 for its other floats and int64 for its integers, then all in f32."""

    def usual(dtype):
        if dtype.is_floating_point or dtype.is_complex:
            return torch.float32
        return dtype if dtype == torch.bool else torch.int64

    def retyped(choose):
        tensors = pytree.tree_map_only(torch.Tensor, lambda t: t.to(choose(t.dtype)), inputs)
        return pytree.tree_map_only(torch.dtype, choose, tensors)

    yield retyped(usual)
    yield retyped(lambda _: torch.float32)


def _misshapen(rng, tensor):
    if tensor.numel() == 0 or tensor.dim() == 0 or rng.random() < 0.2:
        return tensor.expand(2, *tensor.shape).clone()
    dim = rng.randrange(tensor.dim())
    size = rng.choice([None, 0, 1, tensor.shape[dim] + 1, tensor.shape[dim] + 1])
    if size is None:
        return tensor.select(dim, 0).clone()
    return tensor.index_select(dim, torch.arange(size) % tensor.shape[dim])


def with_one_mistake(rng, inputs):
    """The call may well stay valid. CPU says whether it does."""

    def spoil(value):
        odd = rng.choice([0, 1, -1, 7, -9])
        if torch.is_tensor(value):
            return _misshapen(rng, value)
        if _is_sizes(value):
            return rng.choice([[*value, *value[-1:]], [*value[1:]], [odd, *value[1:]]])
        return type(value)(odd)

    def is_candidate(value):
        return torch.is_tensor(value) or _is_sizes(value) or type(value) in (int, float)

    return _replace_one(rng, inputs, is_candidate, spoil)


def enlarged(inputs):
    """Tiles every tensor alike, so that sizes which agreed still do."""

    def times_needed(tensor):
        return math.ceil((LARGE / tensor.numel()) ** (1 / sum(size > 1 for size in tensor.shape)))

    times = min((times_needed(t) for t in tensors_in(inputs) if t.numel() > 1), default=1)
    return pytree.tree_map_only(
        torch.Tensor, lambda t: t.tile([times if size > 1 else 1 for size in t.shape]), inputs
    )


def with_non_finite_values(rng, inputs):
    (first, *rest), kwargs = inputs
    value = rng.choice([math.nan, math.inf, -math.inf])

    def sprinkle(tensor):
        if not tensor.is_floating_point():
            return tensor
        return tensor.masked_fill(torch.rand(tensor.shape) < 0.5, value)

    return (pytree.tree_map_only(torch.Tensor, sprinkle, first), *rest), kwargs
