"""Keeps the outcome of a step's checks on the device, in two scalars.

Each check is one node that takes the two scalars and returns the next two. They also count the
checks, so a check's computation does not depend on its place in the step and can be cached.
"""

import itertools
import math
import operator
import struct
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._C import current_target
from ..._errors import StatusCode, StatusError, python_error
from ..._lowerings.builder import hlo
from ..._lowerings.builder.hlo import Op, constant, dtype_of, full, reduce, shape_of, where
from ..._ops._core.values import Check, Test
from ..._xla import runtime
from ..._xla.emit import emit, xla_type
from ..observing.places import Place

_moments = itertools.count()


class Failure(NamedTuple):
    moment: float  # Orders the failures of several blocks or devices.
    error: StatusError


class _Entry(NamedTuple):
    moment: int
    op: str
    place: Place
    message: str
    builtin: type[Exception]
    is_float: bool


class ErrorState:
    """The checks of one block on one device, and the two scalars that hold their outcome."""

    def __init__(self) -> None:
        # The number of the check that failed, or else -1 minus the number so far; and its value.
        self.tensors: list[Tensor] = []
        self._entries: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, op: str, place: Place, check: Check, device: torch.device) -> None:
        operands = [operand.to(device) for operand in check.operands]
        if any(operand.numel() == 0 for operand in operands):
            return
        options: dict[str, Any] = {
            "test": check.test,
            "parameters": check.parameters,
            "is_first": not self.tensors,
            "long": xla_type(torch.int64),
        }
        dtypes, operands = [torch.int32, torch.int64], [*self.tensors, *operands]
        self.tensors = emit(current_target(), check_values, operands, dtypes, **options)
        is_float = operands[-1].is_floating_point()
        entry = _Entry(next(_moments), op, place, check.message, check.builtin, is_float)
        self._entries.append(entry)

    def drop(self) -> None:
        self.tensors, self._entries = [], []

    def read(self) -> Failure | None:
        """Returns the first failure."""
        if not self._entries:
            return None
        failed, value = (tensor.item() for tensor in runtime.fetch(self.tensors))
        if failed < 0:
            return None
        entry = self._entries[failed]
        if entry.is_float:
            value = f"{struct.unpack('f', struct.pack('i', value))[0]:.8g}"
        code = (
            StatusCode.OUT_OF_RANGE if entry.builtin is IndexError else StatusCode.INVALID_ARGUMENT
        )
        detail = f"{entry.message.format(value)}, {entry.place}."
        return Failure(entry.moment, python_error(entry.op, detail, code, entry.builtin))


def check_values(
    *operands: Op, test: Test, parameters: tuple[Any, ...], is_first: bool, long: str
) -> tuple[Op, Op]:
    blank = constant(operands[0], -1, "s32"), constant(operands[0], 0, long)
    state, reported, *tested = (*blank, *operands) if is_first else operands
    bad, values = test(*parameters, *tested)
    is_float = not (hlo.is_integral(dtype_of(values)) or dtype_of(values) == "pred")
    values = values.cast("f32").bitcast("s32") if is_float else values
    is_bad, value = _first(bad, values)

    has_failed, minus_one = state >= constant(state, 0), constant(state, -1)
    next_state = is_bad.select(minus_one - state, minus_one + state)
    return has_failed.select(state, next_state), has_failed.select(reported, value.cast(long))


def _first(bad: Op, values: Op) -> tuple[Op, Op]:
    """Returns whether any of `values` is bad, and the first that is.

    Sharded values stay where they are, and the devices exchange only 32-bit integers.
    """
    shape = shape_of(values)
    size, dims = math.prod(shape), range(len(shape))
    positions = full(values, 0, shape, hlo.index_dtype(size))
    for dim, length in enumerate(shape):
        along = hlo.iota(values, dim, dtype_of(positions))
        positions = positions * constant(positions, length) + along
    first = reduce(where(bad.reshape(shape), positions, size), lambda a, b: a.min(b), size, dims)

    def chosen(half: Op) -> Op:
        return reduce(where(positions == first, half.cast("s32"), 0), operator.add, 0, dims)

    wide, shift = values.cast("s64"), constant(values, 32, "s64")
    low = chosen(wide).bitcast("u32").cast("s64")
    high = chosen(hlo.shifted_right(wide, shift)).cast("s64")
    return first < constant(first, size), (high << shift) | low
