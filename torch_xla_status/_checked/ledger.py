"""Keeps the outcome of a step's checks on the device, in one small tensor.

Each check is one node that takes the ledger and returns the next. The ledger counts the checks
itself, so a check's computation does not depend on its place in the step and can be cached.
"""

import dataclasses
import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_xla.core import xla_builder as xb

from .. import _xlac
from .._errors import StatusCode, StatusError, python_error
from .._lowerings.hlo import Op, combiner, constant, dtype_of, full, iota, is_integral, shape_of

# Takes the check's parameters and then its operands. Returns where they are bad, and the values to
# report from there.
Test = Callable[..., tuple[Op, Op]]


@dataclasses.dataclass(frozen=True)
class Check:
    test: Test
    parameters: tuple[Any, ...]
    operands: Sequence[torch.Tensor]
    message: str  # With {} for the offending value.
    builtin: type[Exception] = RuntimeError


@dataclasses.dataclass(frozen=True)
class _Entry:
    op: str
    place: Any
    message: str
    builtin: type[Exception]
    is_float: bool


class Ledger:
    def __init__(self, device: torch.device) -> None:
        # The number of checks so far, the first that failed, and its value.
        self.blank = self.tensor = torch.tensor([0, -1, 0], device="cpu").to(device)
        self._entries: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, op: str, place: Any, check: Check) -> None:
        operands = [operand.to(self.blank.device) for operand in check.operands]
        shapes = [_xlac.xla_shape(operand, "") for operand in operands]
        if any("dynamic_dimensions" in shape or 0 in shape["sizes"] for shape in shapes):
            return
        signature = tuple((shape["type"], shape["sizes"]) for shape in shapes)
        computation, is_float = _build(check.test, check.parameters, signature)
        (self.tensor,) = _xlac.user_computation("xla::check", [self.tensor, *operands], computation)
        self._entries.append(_Entry(op, place, check.message, check.builtin, is_float))

    def clear(self) -> None:
        self.tensor, self._entries = self.blank, []

    def settle(self) -> StatusError | None:
        """Reads the ledger and starts a new one. Returns the first failure."""
        tensor, entries = self.tensor, self._entries
        self.clear()
        if not entries:
            return None
        _, failed, value = tensor.cpu().tolist()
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


def any_of(flags: Op) -> Op:
    return flags.reduce_all(constant(flags, 0), combiner(operator.or_, flags))


@functools.lru_cache(maxsize=1024)
def _build(
    test: Test, parameters: tuple[Any, ...], signature: tuple[tuple[str, tuple[int, ...]], ...]
) -> tuple[_xlac.Computation, bool]:
    builder = xb.create_builder("check")
    shapes = [xb.mkshape(dtype, sizes) for dtype, sizes in (("s64", (3,)), *signature)]
    ledger, *operands = (xb.mkparam(builder, i, shape) for i, shape in enumerate(shapes))
    bad, values = test(*parameters, *operands)
    is_float = not (is_integral(dtype_of(values)) or dtype_of(values) == "pred")
    value = _first(bad, (values.cast("f32").bitcast("s32") if is_float else values).cast("s64"))

    count, failed, reported = (ledger.slice([i], [i + 1]).reshape([]) for i in range(3))
    is_first = any_of(bad) & (failed < constant(failed, 0))
    fields = (
        count + constant(count, 1),
        is_first.select(count, failed),
        is_first.select(value, reported),
    )
    return xb.Op.concat_in_dim([field.reshape([1]) for field in fields], 0).build("check"), is_float


def _first(bad: Op, values: Op) -> Op:
    """Returns the first of `values` that is bad."""
    size = math.prod(shape_of(values))
    bad, values = bad.reshape([size]), values.reshape([size])
    positions = iota(values, 0, "s64")
    first = bad.select(positions, full(values, size, [size])).reduce_all(
        constant(values, size), combiner(lambda a, b: a.min(b), values)
    )
    only = (positions == first).select(values, full(values, 0, [size]))
    return only.reduce_all(constant(values, 0), combiner(operator.add, values))
