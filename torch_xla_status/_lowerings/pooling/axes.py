"""A pooling geometry, one dimension at a time."""

import abc
import dataclasses
import math
from typing import Any

from ..builder.tables import clamp
from .geometry import Geometry


@dataclasses.dataclass(frozen=True)
class Axis:
    """Window `i` reads `taps` elements, `dilation` apart, from `i * stride - before`."""

    dim: int
    size: int
    windows: int
    taps: int
    stride: int
    before: int
    dilation: int = 1

    @property
    def after(self) -> int:
        """The padding that the last window needs; negative if it leaves input unread."""
        reach = (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return reach - self.before - self.size

    @property
    def edges(self) -> dict[int, tuple[int, int, int]]:
        return {self.dim: (self.before, max(self.after, 0), 0)}

    def part(self, start: int, stop: int) -> tuple[int, "Axis"]:
        """Returns where the input of these windows begins, and their axis on that input alone."""
        origin = start * self.stride - self.before
        begin = min(max(origin, 0), self.size)
        end = min(self.size, self.size + self.after - (self.windows - stop) * self.stride)
        size = max(end - begin, 0)
        part = dataclasses.replace(self, size=size, windows=stop - start, before=begin - origin)
        return begin, part

    @property
    def overlaps(self) -> bool:
        return self.taps > self.stride


def window_axes(geometry: Geometry) -> list[Axis]:
    """Drops the taps that read only padding, so that a huge kernel costs no more than its input."""
    axes = []
    for i, dim in enumerate(geometry.dims):
        size, windows = geometry.input_shape[dim], geometry.output_shape[dim]
        stride, padding, dilation = geometry.stride[i], geometry.padding[i], geometry.dilation[i]
        last = min(geometry.kernel[i] - 1, (size - 1 + padding) // dilation)
        first = min(last, max(0, ceil_div(padding - (windows - 1) * stride, dilation)))
        taps = last - first + 1
        if taps == 1:
            padding, first, dilation = padding - first * dilation, 0, 1
        if windows == 1:
            stride = max(size + padding, taps)
        axes.append(Axis(dim, size, windows, taps, stride, padding - first * dilation, dilation))
    return axes


def adaptive_axes(geometry: Geometry) -> list[Axis]:
    """Returns each dimension's shortest window; they are the real ones where the sizes divide."""
    axes = []
    for dim in geometry.dims:
        size, windows = geometry.input_shape[dim], geometry.output_shape[dim]
        axes.append(Axis(dim, size, windows, ceil_div(size, windows), ceil_div(size, windows), 0))
    return axes


@dataclasses.dataclass(frozen=True)
class UnevenWindows(abc.ABC):
    """`count` windows over `size` elements. The methods are formulas of a window's number."""

    size: int
    count: int

    @abc.abstractmethod
    def start(self, window: Any) -> Any: ...

    @abc.abstractmethod
    def stop(self, window: Any) -> Any: ...

    @property
    @abc.abstractmethod
    def longest(self) -> int: ...

    def length(self, window: Any) -> Any:
        return self.stop(window) - self.start(window)


@dataclasses.dataclass(frozen=True)
class Holders(UnevenWindows):
    """For each input element of `axis`, the windows that hold it."""

    axis: Axis

    def start(self, element: Any) -> Any:
        reach = element + (self.axis.before - self.axis.taps + self.axis.stride)
        return clamp(reach, 0, self.size * self.axis.stride) // self.axis.stride

    def stop(self, element: Any) -> Any:
        reach = element + (self.axis.before + self.axis.stride)
        return clamp(reach, 0, self.size * self.axis.stride) // self.axis.stride

    @property
    def longest(self) -> int:
        return min(ceil_div(self.axis.taps, self.axis.stride), self.size)


class AdaptiveWindows(UnevenWindows):
    def start(self, window: Any) -> Any:
        return window * self.size // self.count

    def stop(self, window: Any) -> Any:
        return ((window + 1) * self.size + self.count - 1) // self.count

    @property
    def longest(self) -> int:
        straddles = self.size % self.count > math.gcd(self.size, self.count)
        return ceil_div(self.size, self.count) + straddles


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
