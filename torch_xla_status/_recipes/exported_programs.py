"""StableHLO programs: weights that NumPy has no dtype for, dynamic shapes, and their arguments."""

import contextlib
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch_xla import stablehlo

from .. import _C
from .._errors import StatusCode, StatusError, python_error
from .._xla import runtime, xlac
from .._xla.patches import Function, always, patch
from .export import is_dynamic

_OP = "exported_program_to_stablehlo"
_NOT_IN_NUMPY = torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2


class _AsRawBytes(TorchFunctionMode):
    """Such a weight is kept as NumPy's void type, as an array of ml_dtypes is saved."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.numpy and args[0].dtype in _NOT_IN_NUMPY:
            size = args[0].element_size()
            return args[0].view(torch.int16 if size == 2 else torch.int8).numpy().view(f"V{size}")
        return func(*args, **kwargs or {})


@patch(stablehlo, "_exported_program_to_stablehlo_bundle", when=always)
def export(stock: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    nodes = list(program.graph.nodes)
    values = pytree.tree_leaves([each.meta.get("val") for each in nodes])
    needs_bytes = any(getattr(each, "dtype", None) in _NOT_IN_NUMPY for each in values)
    try:
        with _AsRawBytes() if needs_bytes else contextlib.nullcontext():
            return stock(program, *args, **kwargs)
    except RuntimeError as error:
        names = (str(each.target).split(".")[-2:][0] for each in nodes if is_dynamic(each))
        suspects = sorted({name for name in names if name == "roll" or "pool" in name})
        if isinstance(error, StatusError) or not suspects:
            raise
        xlac.XLAC._clear_pending_irs(runtime.default_device())  # As after an export that succeeds.
        xlac.XLAC._set_xla_all_numbers_special_scalars(False)
        detail = (
            f"expected static shapes for `{'`, `'.join(suspects)}`, which torch_xla cannot export "
            "with a dynamic dimension. Export a program for each size."
        )
        raise python_error(_OP, detail, StatusCode.UNIMPLEMENTED) from error


def _check(position: int, value: Tensor, signature: Any) -> None:
    sizes = [None if i in signature.dynamic_dims else n for i, n in enumerate(signature.shape)]
    # A dimension of one element changes no bytes.
    wanted, given = ([n for n in each if n != 1] for each in (sizes, value.shape))
    if None in sizes:
        wanted, given = sizes, list(value.shape)
    fits = len(wanted) == len(given) and all(
        n in (None, m) for n, m in zip(wanted, given, strict=True)
    )
    is_flat = None not in sizes and given == [math.prod(signature.shape)]
    dtype = getattr(torch, signature.dtype)
    has_the_bytes = value.dtype == dtype or (value.dtype, dtype) == (torch.bool, torch.uint8)
    if not ((fits or is_flat) and has_the_bytes):
        like = torch.empty((), dtype=dtype, device="meta")
        shown = _C.describe(like).replace("[]", f"[{','.join(str(n or '?') for n in sizes)}]")
        found = _C.describe(value)
        detail = f"expected argument {position} to be {shown}, as it was exported, got {found}."
        raise python_error("StableHLOGraphModule", detail)


@patch(stablehlo, "_extract_call_parameters", when=always)
def parameters(stock: Function, args: Any, meta: Any, bundle: Any) -> list[Any]:
    """Stock reads an argument's bytes as whatever the program expects."""
    values = stock(args, meta, bundle)
    for i, (place, signature) in enumerate(
        zip(meta.input_locations, meta.input_signature, strict=True)
    ):
        if isinstance(value := values[i], np.ndarray) and value.dtype.kind == "V":
            raw = torch.from_numpy(value.view(f"i{value.itemsize}"))
            values[i] = raw.view(getattr(torch, signature.dtype))
        elif place.type_ == stablehlo.VariableType.INPUT_ARG and isinstance(
            value, Tensor | np.ndarray
        ):
            _check(place.position, torch.as_tensor(value), signature)
    return values
