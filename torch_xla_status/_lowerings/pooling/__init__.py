"""Pooling. Each builder takes a geometry that C++ has validated, and its operands."""

from ..._C import PoolGeometry
from ..._xla.emit import Builder
from ..._xla.targets import Compiler
from ..builder.hlo import Op, full
from . import adaptive_avg, avg, max_backward, max_pool, scatter

_BUILDERS: dict[str, Builder] = {
    "avg_pool": avg.forward,
    "avg_pool_backward": avg.backward,
    "adaptive_avg_pool": adaptive_avg.forward,
    "adaptive_avg_pool_backward": adaptive_avg.backward,
    "max_pool": max_pool.values,
    "max_pool_with_indices": max_pool.with_indices,
    "adaptive_max_pool": max_pool.adaptive,
    "max_pool_backward": max_backward.by_indices,
    "adaptive_max_pool_backward": max_backward.adaptive,
    "searching_max_pool_backward": max_backward.by_searching,
    "scattering_max_pool_backward": scatter.max_pool_backward,
    "max_unpool": scatter.max_unpool,
    "last_writes": scatter.last_writes,
}
_WITH_INDICES = {"max_pool_with_indices", "adaptive_max_pool"}


def builder(name: str, geometry: PoolGeometry) -> Builder:
    def build(compiler: Compiler, first: Op, *rest: Op) -> Op | tuple[Op, Op]:
        if 0 not in geometry.output_shape:
            return _BUILDERS[name](compiler, geometry, first, *rest)
        shape = geometry.input_shape if name.endswith("backward") else geometry.output_shape
        empty = full(first, 0, shape)
        return (empty, empty.cast("s64")) if name in _WITH_INDICES else empty

    return build
