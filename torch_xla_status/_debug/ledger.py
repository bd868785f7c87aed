"""Keeps the outcome of a step's checks on the device, in two scalars.

Each check is one node that takes the ledger and returns the next. The ledger counts the checks
itself, so a check's computation does not depend on its place in the step and can be cached.
"""

import dataclasses
import functools
import math
import operator
import struct
from typing import Any

import torch
from torch_xla.core import xla_builder as xb

from .._errors import StatusCode, StatusError, python_error
from .._lowerings.hlo import Op, combiner, constant, dtype_of, full, iota, is_integral, shape_of
from .._ops.values import Check, Test
from .._runtime import xlac


@dataclasses.dataclass(frozen=True)
class _Entry:
    op: str
    place: Any
    message: str
    builtin: type[Exception]
    is_float: bool


class Ledger:
    def __init__(self, device: torch.device) -> None:
        # The number of the check that failed, or else -1 minus the number so far; and its value.
        self.blank = self.tensors = [torch.tensor(n, device="cpu").to(device) for n in (-1, 0)]
        self._entries: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, op: str, place: Any, check: Check) -> None:
        operands = [operand.to(self.blank[0].device) for operand in check.operands]
        shapes = [xlac.xla_shape(operand, "") for operand in operands]
        if any("dynamic_dimensions" in shape or 0 in shape["sizes"] for shape in shapes):
            return
        signature = tuple((shape["type"], shape["sizes"]) for shape in shapes)
        computation, is_float = _build(check.test, check.parameters, signature)
        self.tensors = xlac.user_computation("xla::check", [*self.tensors, *operands], computation)
        self._entries.append(_Entry(op, place, check.message, check.builtin, is_float))

    def settle(self) -> StatusError | None:
        """Reads the ledger and starts a new one. Returns the first failure."""
        tensors, entries = self.tensors, self._entries
        self.tensors, self._entries = self.blank, []
        if not entries:
            return None
        failed, value = (tensor.item() for tensor in xlac.fetch(tensors))
        if failed < 0:
            return None
        entry = entries[failed]
        if entry.is_float:
            value = f"{struct.unpack('f', struct.pack('i', value))[0]:.8g}"
        code = (
            StatusCode.OUT_OF_RANGE if entry.builtin is IndexError else StatusCode.INVALID_ARGUMENT
        )
        detail = f"{entry.message.format(value)}, {entry.place}."
        return python_error(entry.op, detail, code, entry.builtin)


def _any(flags: Op) -> Op:
    if not shape_of(flags):
        return flags
    return flags.reduce_all(constant(flags, 0), combiner(operator.or_, flags))


@functools.lru_cache(maxsize=1024)
def _build(
    test: Test, parameters: tuple[Any, ...], signature: tuple[tuple[str, tuple[int, ...]], ...]
) -> tuple[xlac.Computation, bool]:
    builder = xb.create_builder("check")
    shapes = [xb.mkshape(dtype, sizes) for dtype, sizes in (("s64", ()), ("s64", ()), *signature)]
    state, reported, *operands = (xb.mkparam(builder, i, shape) for i, shape in enumerate(shapes))
    bad, values = test(*parameters, *operands)
    is_float = not (is_integral(dtype_of(values)) or dtype_of(values) == "pred")
    value = _first(bad, (values.cast("f32").bitcast("s32") if is_float else values).cast("s64"))

    has_failed, minus_one = state >= constant(state, 0), constant(state, -1)
    next_state = _any(bad).select(minus_one - state, minus_one + state)
    results = [has_failed.select(state, next_state), has_failed.select(reported, value)]
    return xb.Op.tuple(results).build("check"), is_float


def _first(bad: Op, values: Op) -> Op:
    """Returns the first of `values` that is bad."""
    if not shape_of(values):
        return values
    size = math.prod(shape_of(values))
    bad, values = bad.reshape([size]), values.reshape([size])
    positions = iota(values, 0, "s64")
    first = bad.select(positions, full(values, size, [size])).reduce_all(
        constant(values, size), combiner(lambda a, b: a.min(b), values)
    )
    only = (positions == first).select(values, full(values, 0, [size]))
    return only.reduce_all(constant(values, 0), combiner(operator.add, values))
