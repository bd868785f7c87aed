"""Fourier transforms.

xla_builder has no such op, so its computation is written as an HloModuleProto. The numbers below
are those of the fields in OpenXLA's hlo.proto and xla_data.proto.
"""

import math
from collections.abc import Sequence

from torch_xla.core import xla_builder as xb

from .builder.hlo import Op, constant, dtype_of, shape_of

FORWARD, INVERSE, FROM_REAL, TO_REAL = range(4)
_ELEMENT_TYPES = {"f32": 11, "f64": 12, "c64": 15, "c128": 18}
_COMPLEX = {"f32": "c64", "f64": "c128"}
_REAL = {"c64": "f32", "c128": "f64"}
_MOST_DIMS = 3  # That XLA transforms at once.


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    def encoded(number: int, value: int | bytes) -> bytes:
        if isinstance(value, int):
            return _varint(number << 3) + _varint(value)
        return _varint(number << 3 | 2) + _varint(len(value)) + value

    return b"".join(encoded(*field) for field in fields)


def _shape(dtype: str, sizes: Sequence[int]) -> bytes:
    layout = _message(*((1, dim) for dim in reversed(range(len(sizes)))))
    dimensions = (field for size in sizes for field in [(3, size), (6, False)])
    return _message((2, _ELEMENT_TYPES[dtype]), *dimensions, (5, layout))


def _transform(op: Op, kind: int, lengths: Sequence[int]) -> Op:
    """Transforms the last dimensions. The two inverse kinds divide by the lengths."""
    dtype, sizes = dtype_of(op), shape_of(op)
    before = after = _shape(dtype, sizes)
    if kind == FROM_REAL:
        after = _shape(_COMPLEX[dtype], [*sizes[:-1], lengths[-1] // 2 + 1])
    elif kind == TO_REAL:
        after = _shape(_REAL[dtype], [*sizes[:-1], lengths[-1]])
    parameter = _message((1, b"signal.1"), (2, b"parameter"), (3, before), (35, 1))
    options = (31, kind), *((32, length) for length in lengths)
    root = _message((1, b"fft.2"), (2, b"fft"), (3, after), *options, (35, 2), (36, 1))
    program = _message((1, before), (2, after), (3, b"signal"))
    entry = _message((1, b"fft.3"), (2, parameter), (2, root), (4, program), (5, 3), (6, 2))
    module = _message((1, b"fft.3"), (2, b"fft.3"), (3, entry), (4, program), (5, 3), (6, 3))
    return xb.Op.call(xb.computation_from_module_proto("fft", module), [op])


def _along(op: Op, kind: int, dims: Sequence[int], lengths: Sequence[int]) -> Op:
    order = [*(dim for dim in range(len(shape_of(op))) if dim not in dims), *dims]
    result = _transform(op.transpose(order), kind, lengths)
    return result.transpose([order.index(dim) for dim in range(len(order))])


def fourier(input: Op, kind: int, dims: tuple[int, ...], last: int, normalization: int) -> Op:
    """`last` is the signal's length along the last of `dims`."""
    lengths = [*(shape_of(input)[dim] for dim in dims[:-1]), last]
    is_inverse = kind in (INVERSE, TO_REAL)
    steps = [(kind, dims[-_MOST_DIMS:], lengths[-_MOST_DIMS:])]
    for dim, length in zip(dims[:-_MOST_DIMS], lengths, strict=False):
        steps.append((INVERSE if is_inverse else FORWARD, (dim,), [length]))
    if kind == TO_REAL:
        input = input.slice_in_dim(0, last // 2 + 1, dims[-1])
    for step in reversed(steps) if is_inverse else steps:
        input = _along(input, *step)
    # PyTorch divides by nothing, by the root of the count, or by the count.
    scale = math.prod(lengths) ** (is_inverse - normalization / 2)
    return input if scale == 1 else input * constant(input, scale)
