"""Gives the kernel ops of `torch.ops.xla` a gradient or an error. Stock's have neither."""

import functools
import sys
from typing import Any

import torch
from torch import Tensor

from .._xla import patches
from .._xla.gradients import needs_gradient, without_gradient
from .._xla.patches import Function
from . import products
from .paged_attention import ADVICE
from .payloads import CUSTOM_KERNEL

_QUANTIZED = "torch_xla.experimental.xla_quantized_matmul"


def _below_autograd(name: str, *args: Any) -> Tensor:
    with torch._C._AutoDispatchBelowAutograd():
        return getattr(torch.ops.xla, name)(*args)


def _forward_only(name: str, *args: Any) -> Tensor:
    return without_gradient(name, ADVICE, lambda: _below_autograd(name, *args), args)


def _flash_attention(*args: Any) -> Tensor:
    return sys.modules[CUSTOM_KERNEL].flash_attention(*args)


def _gmm(
    lhs: Tensor,
    rhs: Tensor,
    sizes: Tensor,
    tiling: list[int] | None = None,
    offset: Tensor | None = None,
    is_transposed: bool = False,
) -> Tensor:
    return products.GroupedProduct.apply(lhs, rhs, sizes, tiling, offset, is_transposed)


def _quantized_matmul(x: Tensor, w: Tensor, scale: Tensor, *options: Any) -> Tensor:
    """Stock's kernel is made of ops that have gradients, unless it rounds `x`."""
    if any(options[3:]):
        return _forward_only("quantized_matmul", x, w, scale, *options)
    return sys.modules[_QUANTIZED].quantized_matmul(x, w, scale, *options)


def _with_gradient(name: str, differentiable: Function, *args: Any) -> Tensor:
    return differentiable(*args) if needs_gradient(args) else _below_autograd(name, *args)


def _kernels() -> torch.library.Library:
    library = torch.library.Library("xla", "IMPL")
    for name, function in [
        ("flash_attention", _flash_attention),
        ("gmm", _gmm),
        ("quantized_matmul", _quantized_matmul),
    ]:
        library.impl(name, functools.partial(_with_gradient, name, function), "AutogradXLA")
    for name in [
        "paged_attention",
        "multi_queries_paged_attention",
        "ragged_paged_attention",
        "quantized_matmul_int8",
    ]:
        library.impl(name, functools.partial(_forward_only, name), "AutogradXLA")
    library.impl("gmm", products.gmm_shape, "Meta")
    return library


patches.LIBRARIES.append(_kernels)
