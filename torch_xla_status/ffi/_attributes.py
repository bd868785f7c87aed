"""Spells a call's attributes as the MLIR dictionary that XLA's FFI decodes.

The types are JAX's, so that its handlers run unchanged: int is int64_t, float is double, and a
NumPy scalar or array keeps its dtype.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .._errors import python_error

_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


def encode_attributes(op: str, attributes: Mapping[str, Any]) -> str:
    entries = (
        f"{_quote(name)} = {_encode(op, name, attributes[name])}" for name in sorted(attributes)
    )
    return "{" + ", ".join(entries) + "}"


def _quote(text: str | bytes) -> str:
    raw = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return '"' + _NEEDS_ESCAPE.sub(lambda byte: b"\\%02X" % byte[0][0], raw).decode() + '"'


def _encode(op: str, name: str, value: Any) -> str:
    if isinstance(value, str | bytes):
        return _quote(value)
    if isinstance(value, Mapping) and all(isinstance(key, str) and key for key in value):
        return encode_attributes(op, value)
    array = _as_array(value)
    if array is None or not name:
        detail = (
            f"expected attribute `{name}` to be a bool, a 64-bit integer, a float, a string, a "
            f"1-D array of numbers on the host or a dict of these, got {value!r:.80}."
        )
        raise python_error(op, detail, builtin=TypeError)
    if array.dtype.kind == "b":
        return "true" if array else "false"
    prefix = {"f": "f", "i": "i", "u": "ui"}[array.dtype.kind]
    dtype = f"{prefix}{8 * array.itemsize}"
    if array.dtype.kind == "f":  # Bit patterns are exact, and can spell inf and NaN.
        numbers = [f"0x{bits:X}" for bits in array.reshape(-1).view(f"u{array.itemsize}").tolist()]
    else:
        numbers = list(map(str, array.reshape(-1).tolist()))
    if array.ndim == 0:
        return f"{numbers[0]} : {dtype}"
    if prefix == "ui":  # MLIR's `array` has no unsigned types.
        return f"dense<[{', '.join(numbers)}]> : tensor<{len(numbers)}x{dtype}>"
    return f"array<{dtype}{': ' if numbers else ''}{', '.join(numbers)}>"


def _as_array(value: Any) -> np.ndarray | None:
    """Returns `value` as an array, if it is one that the FFI can decode."""
    try:
        if isinstance(value, torch.Tensor):
            value = value.detach().numpy()
        array = np.asarray(value, np.int64 if type(value) is int else None)
    except (OverflowError, TypeError, ValueError):
        return None
    kind = array.dtype.kind
    numeric = kind in "iu" or (kind == "f" and array.itemsize in (4, 8))
    fits = array.ndim <= 1 if numeric else kind == "b" and array.ndim == 0
    return array.astype(array.dtype.newbyteorder("=")) if fits else None
