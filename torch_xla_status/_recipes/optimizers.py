"""Lets optimizers be fused, and clips gradients as PyTorch does."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grad

from .._xla.patches import Function, always, patch
from .._xla.tensor_info import is_xla_tensor


def _is_float_on_xla(parameter: Any = None, *rest: Any, **options: Any) -> bool:
    return is_xla_tensor(parameter) and parameter.is_floating_point()


@patch("torch.optim.adam", "_device_dtype_check_for_fused", when=_is_float_on_xla)
@patch("torch.optim.sgd", "_device_dtype_check_for_fused", when=_is_float_on_xla)
@patch("torch.optim.adagrad", "_device_dtype_check_for_fused", when=_is_float_on_xla)
def may_be_fused(stock: Function, /, *args: Any, **kwargs: Any) -> None:
    """The fused steps are in _ops/optimizers.py."""


@patch(nn.utils, "clip_grad_norm_", when=always)
def clip_grad_norm_(
    stock: Function,
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """torch_xla puts its own in PyTorch's place, for CPU tensors too. It clips nothing at a NaN."""
    parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    options = max_norm, norm_type, error_if_nonfinite, foreach
    if parameters and not any(map(is_xla_tensor, parameters)):
        return clip_grad.clip_grad_norm_(parameters, *options)
    gradients = [each.grad for each in parameters if each.grad is not None]
    if not gradients or torch.compiler.is_compiling():  # Dynamo cannot trace get_total_norm().
        return stock(parameters, max_norm, norm_type, error_if_nonfinite)
    with torch.no_grad():
        norm = nn.utils.get_total_norm(gradients, norm_type, error_if_nonfinite, foreach=False)
        factor = float(max_norm) / (norm + 1e-6)
        factor = factor.masked_fill(factor > 1, 1)  # A clamp drops NaN on some devices.
        for gradient in gradients:
            gradient.mul_(factor.to(gradient.device))
    return norm
