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
from .._xla.patches import Function, always, caller, outside_dynamo, patch
from .._xla.targets import CPUS
from .._xla.xlac import XLAC
from . import calls, jaxprs, tracing
from .gradients import with_gradient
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
def call_whole(traced: Traced, tensors: list[Tensor], shapes: Any, dtypes: Any) -> list[Tensor]:
    _signature(traced).check(tensors, shapes, dtypes)

    def run(traced: Traced, tensors: list[Tensor]) -> Sequence[Tensor]:
        if _keeps_stocks_graph(traced):
            return XLAC._xla_tpu_custom_call(tensors, payload_of(traced), shapes, dtypes)
        return calls.add_to_graph(traced, tensors)

    return list(with_gradient(run, traced, tensors))


@outside_dynamo
def _trace(op: str, kernel: Function, /, *args: Any, **kwargs: Any) -> tuple[Traced, list[Tensor]]:
    """All that is no tensor is static, and every trace is cached."""
    ignored = "static_argnums", "static_argnames", "use_cache"
    return tracing.trace(op, kernel, args, {k: v for k, v in kwargs.items() if k not in ignored})


@outside_dynamo
def _call(stocks: Any, kernel: Function, outputs_of: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not features.users[Feature.EXTENSION]:
        return stocks(*args, **kwargs)
    traced, tensors = _trace(_OP, kernel, *args, **kwargs)
    declared = outputs_of(*args)
    if not isinstance(declared, list) or any(len(each) != 2 for each in declared):
        detail = (
            "expected `output_shape_dtype_fn` to return a list of (shape, dtype), "
            f"got {declared!r}."
        )
        raise python_error(_OP, detail, builtin=AssertionError)
    outputs = call_whole(traced, tensors, *([each[i] for each in declared] for i in range(2)))
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


@patch(CUSTOM_KERNEL, "trace_pallas", when=always, is_imported_by_name=True)
def trace_pallas(stock: Function, /, kernel: Function, *args: Any, **kwargs: Any) -> Any:
    """Lowers for a TPU on any device, once.

    A kernel that stock has made before the import gets its whole function in place of a payload.
    """
    if (frame := caller()).f_code.co_name == "wrapped_kernel" and frame.f_globals[
        "__name__"
    ] == CUSTOM_KERNEL:
        return _trace(_OP, kernel, *args, **kwargs)
    traced, _ = _trace("trace_pallas", kernel, *args, **kwargs)
    return payload_of(traced), [each for each in args if isinstance(each, Tensor)]


@patch(CUSTOM_KERNEL, _OP, when=always, is_imported_by_name=True)
def make_kernel_from_pallas(
    stock: Function, kernel: Function, output_shape_dtype_fn: Function
) -> Function:
    stocks = stock(kernel, output_shape_dtype_fn)
    return functools.partial(_call, stocks, kernel, output_shape_dtype_fn)
