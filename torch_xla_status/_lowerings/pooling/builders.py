"""Each builder takes a geometry that C++ has validated, and its operands."""

from ..._C import PoolGeometry
from ..._xla.emit import Builder
from ..._xla.targets import Compiler
from ..builder.barrier import stored
from ..builder.hlo import Op, full, move_dim
from . import adaptive_avg, avg, max_backward, max_pool, scatter
from .geometry import Geometry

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
_CHANNELS_LAST = "channels_last_"
_WITH_INDICES = {"max_pool_with_indices", "adaptive_max_pool"}


def builder(name: str, call: PoolGeometry) -> Builder:
    channels_last, name = name.startswith(_CHANNELS_LAST), name.removeprefix(_CHANNELS_LAST)
    geometry = Geometry.of(call, channels_last)

    def with_channels_last(compiler: Compiler, *operands: Op) -> Op | tuple[Op, Op]:
        """The transposes cancel those of the convolutions on either side."""
        last = len(call.input_shape) - 1
        first, *rest = (move_dim(op, 1, last) for op in operands)
        if name in _WITH_INDICES:  # They read each element many times.
            first = stored(compiler, first)
        results = _BUILDERS[name](compiler, geometry, first, *rest)
        if isinstance(results, tuple):
            return move_dim(results[0], last, 1), move_dim(results[1], last, 1)
        return move_dim(results, last, 1)

    def build(compiler: Compiler, first: Op, *rest: Op) -> Op | tuple[Op, Op]:
        if 0 in call.output_shape:
            shape = call.input_shape if name.endswith("backward") else call.output_shape
            empty = full(first, 0, shape)
            return (empty, empty.cast("s64")) if name in _WITH_INDICES else empty
        if channels_last:
            return with_channels_last(compiler, first, *rest)
        return _BUILDERS[name](compiler, geometry, first, *rest)

    return build
