"""`make_kernel_from_pallas`, for the whole function.

Stock keeps only the function's first kernel, and hands it the function's own arguments:
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/experimental/custom_kernel.py#L268
"""

import functools
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .. import _C
from .._errors import python_error
from .._xla import features
from .._xla.features import Feature
from .._xla.patches import Function, always, outside_dynamo, patch
from .._xla.targets import CPUS
from .._xla.xlac import XLAC
from . import calls, jaxprs, tracing
from .payloads import CUSTOM_KERNEL, is_passed_as_traced, kernel_array, payload_of
from .tracing import Traced

_OP = "make_kernel_from_pallas"


def _signature(traced: Traced) -> _C.KernelSignature:
    if "signature" not in traced.derived:
        jaxpr = traced.stage.jaxpr
        arrays = (list(map(kernel_array, avals)) for avals in (jaxpr.in_avals, jaxpr.out_avals))
        traced.derived["signature"] = _C.KernelSignature(*arrays)
    return traced.derived["signature"]


def _keeps_stocks_graph(traced: Traced) -> bool:
    return (
        _C.current_target() not in CPUS
        and jaxprs.is_bare_kernel(traced.stage.jaxpr.jaxpr)
        and is_passed_as_traced(traced.kernels[0])
    )


@outside_dynamo
def _call(stocks: Any, kernel: Function, outputs_of: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not features.users[Feature.EXTENSION]:
        return stocks(*args, **kwargs)
    # All that is no tensor is static.
    options = {k: v for k, v in kwargs.items() if k not in ("static_argnums", "static_argnames")}
    options.pop("use_cache", None)
    traced, tensors = tracing.trace(_OP, kernel, args, options)
    declared = outputs_of(*args)
    if not isinstance(declared, list) or any(len(each) != 2 for each in declared):
        detail = (
            "expected `output_shape_dtype_fn` to return a list of (shape, dtype), "
            f"got {declared!r}."
        )
        raise python_error(_OP, detail, builtin=AssertionError)
    shapes, dtypes = ([each[i] for each in declared] for i in range(2))
    _signature(traced).check(tensors, shapes, dtypes)

    def run(traced: Traced, tensors: list[Tensor]) -> Sequence[Tensor]:
        if _keeps_stocks_graph(traced):
            return XLAC._xla_tpu_custom_call(tensors, payload_of(traced), shapes, dtypes)
        return calls.add_to_graph(traced, tensors)

    outputs = calls.call(traced, tensors, run)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@patch(CUSTOM_KERNEL, _OP, when=always, is_imported_by_name=True)
def make_kernel_from_pallas(
    stock: Function, kernel: Function, output_shape_dtype_fn: Function
) -> Function:
    stocks = stock(kernel, output_shape_dtype_fn)
    return functools.partial(_call, stocks, kernel, output_shape_dtype_fn)
