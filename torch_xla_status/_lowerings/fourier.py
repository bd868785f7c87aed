"""Fourier transforms.

xla_builder has no such op, so its computation is written as an HloModuleProto.
"""

import itertools
import math
from collections.abc import Sequence

from torch_xla.core import xla_builder as xb

from .._xla.targets import Compiler
from .builder.hlo import Op, constant, dtype_of, shape_of

FORWARD, INVERSE, FROM_REAL, TO_REAL = range(4)
_COMPLEX = {"f32": "c64", "f64": "c128"}
_REAL = {"c64": "f32", "c128": "f64"}
_MOST_DIMS = 3  # That XLA transforms at once.
_PARTS, _FEWEST_TO_SPLIT = 16, 1 << 18

# PrimitiveType, and the numbers of the fields, from OpenXLA's xla_data.proto and hlo.proto.
_ELEMENT_TYPES = {"f32": 11, "f64": 12, "c64": 15, "c128": 18}
_LAYOUT = dict(minor_to_major=1)
_SHAPE = dict(element_type=2, dimensions=3, layout=5, is_dynamic_dimension=6)
_PROGRAM_SHAPE = dict(parameters=1, result=2, parameter_names=3)
_INSTRUCTION = dict(name=1, opcode=2, shape=3, fft_type=31, fft_length=32, id=35, operand_ids=36)
_COMPUTATION = dict(name=1, instructions=2, program_shape=4, id=5, root_id=6)
_MODULE = dict(name=1, entry_name=2, computations=3, host_program_shape=4, id=5, entry_id=6)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _message(numbers: dict[str, int], **fields: int | bytes | list[int] | list[bytes]) -> bytes:
    """A list is a repeated field."""
    encoded = b""
    for name, given in fields.items():
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, int):
                encoded += _varint(numbers[name] << 3) + _varint(value)
            else:
                encoded += _varint(numbers[name] << 3 | 2) + _varint(len(value)) + value
    return encoded


def _shape(dtype: str, sizes: list[int]) -> bytes:
    layout = _message(_LAYOUT, minor_to_major=list(reversed(range(len(sizes)))))
    fixed = _message(_SHAPE, dimensions=sizes, is_dynamic_dimension=[0] * len(sizes))
    return fixed + _message(_SHAPE, element_type=_ELEMENT_TYPES[dtype], layout=layout)


def _transform(op: Op, kind: int, lengths: Sequence[int]) -> Op:
    """Transforms the last dimensions. The two inverse kinds divide by the lengths."""
    dtype, sizes = dtype_of(op), shape_of(op)
    before = after = _shape(dtype, sizes)
    if kind == FROM_REAL:
        after = _shape(_COMPLEX[dtype], [*sizes[:-1], lengths[-1] // 2 + 1])
    elif kind == TO_REAL:
        after = _shape(_REAL[dtype], [*sizes[:-1], lengths[-1]])
    # Joined messages are one message with the fields of both.
    signal = _message(_INSTRUCTION, id=1, name=b"signal.1", opcode=b"parameter", shape=before)
    root = _message(_INSTRUCTION, id=2, name=b"fft.2", opcode=b"fft", shape=after, operand_ids=1)
    root += _message(_INSTRUCTION, fft_type=kind, fft_length=list(lengths))
    program = _message(_PROGRAM_SHAPE, parameters=before, result=after, parameter_names=b"signal")
    entry = _message(_COMPUTATION, id=3, name=b"fft.3", program_shape=program)
    entry += _message(_COMPUTATION, instructions=[signal, root], root_id=2)
    module = _message(_MODULE, id=3, name=b"fft.3", host_program_shape=program)
    module += _message(_MODULE, computations=entry, entry_id=3, entry_name=b"fft.3")
    return xb.Op.call(xb.computation_from_module_proto("fft", module), [op])


def _in_parts(compiler: Compiler, op: Op, kind: int, lengths: Sequence[int]) -> Op:
    """The CPU device gives a transform one thread, and runs many separate ones side by side."""
    shape = shape_of(op)
    batch, signal = shape[: -len(lengths)], shape[-len(lengths) :]
    count = math.prod(batch)
    if not compiler.is_one_cpu or math.prod(shape) < _FEWEST_TO_SPLIT or count < _PARTS:
        return _transform(op, kind, lengths)
    signals = op.reshape([count, *signal])
    edges = itertools.pairwise(count * part // _PARTS for part in range(_PARTS + 1))
    parts = [_transform(signals.slice_in_dim(*ends, 0), kind, lengths) for ends in edges]
    return xb.Op.concat_in_dim(parts, 0).reshape([*batch, *shape_of(parts[0])[1:]])


def _along(
    compiler: Compiler, op: Op, kind: int, dims: Sequence[int], lengths: Sequence[int]
) -> Op:
    order = [*(dim for dim in range(len(shape_of(op))) if dim not in dims), *dims]
    result = _in_parts(compiler, op.transpose(order), kind, lengths)
    return result.transpose([order.index(dim) for dim in range(len(order))])


def fourier(
    compiler: Compiler, input: Op, kind: int, dims: tuple[int, ...], last: int, normalization: int
) -> Op:
    """`last` is the signal's length along the last of `dims`."""
    lengths = [*(shape_of(input)[dim] for dim in dims[:-1]), last]
    is_inverse = kind in (INVERSE, TO_REAL)
    steps = [(kind, dims[-_MOST_DIMS:], lengths[-_MOST_DIMS:])]
    for dim, length in zip(dims[:-_MOST_DIMS], lengths, strict=False):
        steps.append((INVERSE if is_inverse else FORWARD, (dim,), [length]))
    if kind == TO_REAL:
        input = input.slice_in_dim(0, last // 2 + 1, dims[-1])
    for step in reversed(steps) if is_inverse else steps:
        input = _along(compiler, input, *step)
    # PyTorch divides by nothing, by the root of the count, or by the count.
    scale = math.prod(lengths) ** (is_inverse - normalization / 2)
    return input if scale == 1 else input * constant(input, scale)
