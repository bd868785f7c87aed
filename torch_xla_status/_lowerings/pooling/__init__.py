"""Our XLA lowerings. Each takes a geometry that C++ has validated, and its operands."""

from collections.abc import Callable, Sequence

import torch
from torch_xla.core import xla_builder as xb

from ..._C import PoolGeometry
from ..._xla.xlac import Computation, bytes_of
from ..builder.hlo import Op, dtype_of, full
from . import adaptive_avg, avg, max_pool, scatter, tiled

_LOWERINGS: dict[str, Callable[..., Op]] = {
    "avg_pool": avg.forward,
    "avg_pool_backward": avg.backward,
    "adaptive_avg_pool": adaptive_avg.forward,
    "adaptive_avg_pool_backward": adaptive_avg.backward,
    "max_pool": max_pool.values,
    "max_pool_with_indices": max_pool.with_indices,
    "adaptive_max_pool": max_pool.adaptive,
    "max_pool_backward": scatter.max_pool_backward,
    "tiled_max_pool_backward": tiled.max_pool_backward,
    "max_unpool": scatter.max_unpool,
    "to_int32": lambda _, input: input.cast("s32"),
}
_WITH_INDICES = {"max_pool_with_indices", "adaptive_max_pool"}


def build_lowering(
    name: str, geometry: PoolGeometry, operands: Sequence[torch.Tensor]
) -> tuple[tuple[str, Computation], int]:
    """Returns the IR node's name and its computation, and their size in bytes."""

    def build(first: Op, *rest: Op) -> Op:
        if 0 not in geometry.output_shape:
            return _LOWERINGS[name](geometry, first, *rest)
        shape = geometry.input_shape if name.endswith("backward") else geometry.output_shape
        empty = full(first, 0, shape, dtype_of(first))
        return xb.Op.tuple([empty, empty.cast("s64")]) if name in _WITH_INDICES else empty

    computation = xb.create_computation(name, build, xb.tensor_shape(list(operands)))
    return (f"xla::{name}", computation), bytes_of(computation)
