"""Adds a computation of ours to the graph, as one node. csrc/python/emit.cpp keeps them."""

import functools
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_xla.core import xla_builder as xb

from .. import _C
from .._C import Target
from . import computations
from .targets import COMPILERS, Compiler
from .tensor_info import xla_shape

# Takes XLA operands, and then options that become constants. It returns one result or a tuple.
# If its first parameter is named `compiler`, it is passed the target's `Compiler`.
Builder = Callable[..., Any]


class Node(NamedTuple):
    op: str
    computation: computations.Computation
    is_expensive: bool = False  # It has so many indices that the CPU fallback is quicker.
    source: object = None  # Keeps the builder alive: the cache key holds its address.


class _IndexCount(threading.local):
    single_indices = 0  # The number of gather and scatter indices in the computation so far.


index_count = _IndexCount()
# At about 20 ns each on a TPU, these take as long as a trip to the host.
_MOST_SINGLE_INDICES = 1 << 16


def with_compiler(compiler: Compiler, build: Builder) -> Builder:
    first = next(iter(inspect.signature(build).parameters))
    return functools.partial(build, compiler) if first == "compiler" else build


def build_node(
    target: Target, name: str, build: Builder, operands: list[Tensor], options: Mapping[str, Any]
) -> tuple[Node, int]:
    """Returns the node, and its size in bytes."""

    def root(*parameters: Any) -> Any:
        results = with_compiler(COMPILERS[target], build)(*parameters, **options)
        return xb.Op.tuple(results) if isinstance(results, tuple) else results

    shapes = [xb.mkshape(shape.dtype, shape.sizes) for shape in xb.tensor_shape(operands)]
    index_count.single_indices = 0
    computation = xb.create_computation(name, root, shapes)
    is_expensive = index_count.single_indices > _MOST_SINGLE_INDICES
    return Node(f"xla::{name}", computation, is_expensive, (build, options)), computations.bytes_of(
        computation
    )


def emit(
    target: Target,
    build: Builder,
    operands: list[Tensor],
    dtypes: Sequence[torch.dtype],
    name: str = "",
    **options: Any,
) -> list[Tensor]:
    """Returns `build(*operands, **options)` as tensors of `dtypes`."""
    new = functools.partial(build_node, target, name or build.__name__, build, operands, options)
    return _C.emit(target, repr((build, options)), operands, dtypes, new)


def identity(op: str, tensor: Tensor, name: str = "identity", sizes: Sequence[int] = ()) -> Tensor:
    """Passes a tensor through a node that computes nothing, and may declare other `sizes`."""

    def new() -> tuple[Node, int]:
        shape = xb.tensor_shape(tensor)
        parameter = xb.mkshape(shape.dtype, sizes) if sizes else shape
        computation = xb.create_computation(name, lambda x: x, [parameter])
        return Node(op, computation), computations.bytes_of(computation)

    return _C.emit(_C.current_target(), f"{op} {name} {sizes}", [tensor], [], new)[0]


@functools.cache
def xla_type(dtype: torch.dtype) -> str:
    """Returns the type in which the device holds a dtype."""
    return xla_shape(torch.empty((), dtype=dtype, device="cpu"), "")["type"]
