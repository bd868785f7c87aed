"""What C++ has validated of a pooling call, in the layout that it is computed in."""

import dataclasses
import math

from ..._C import PoolGeometry


@dataclasses.dataclass(frozen=True)
class Geometry:
    input_shape: list[int]
    output_shape: list[int]
    dims: range  # The spatial ones.
    # One for each of those. Adaptive pooling and unpooling have none.
    kernel: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    count_include_pad: bool
    divisor_override: int  # 0 for none.

    @classmethod
    def of(cls, call: PoolGeometry, channels_last: bool) -> "Geometry":
        shapes, stop = [call.input_shape, call.output_shape], len(call.input_shape)
        if channels_last:
            shapes = [[batch, *sizes, channels] for batch, channels, *sizes in shapes]
            stop -= 1
        window = call.kernel, call.stride, call.padding, call.dilation
        dims = range(stop - call.spatial_rank, stop)
        return cls(
            shapes[0], shapes[1], dims, *window, call.count_include_pad, call.divisor_override
        )

    @property
    def sizes(self) -> list[int]:
        return [self.input_shape[dim] for dim in self.dims]

    @property
    def trailing(self) -> list[int]:
        """The channels, if they come last."""
        return self.input_shape[self.dims.stop :]

    def plane_stride(self, dim: int) -> int:
        """Returns how far a step along `dim` moves a pooling index."""
        return math.prod(self.input_shape[dim + 1 : self.dims.stop])
