"""Autocast for torchvision's ops on boxes, which it registers for CPU and CUDA alone."""

import functools
from typing import Any

import torch
from torch import Tensor

from .._ops._core.precision import NARROW
from .._xla import patches


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in NARROW else value


def _in_f32(name: str, first: Tensor, *rest: Any) -> Tensor:
    with torch._C._DisableAutocast():
        result = getattr(torch.ops.torchvision, name).default(*map(_widened, (first, *rest)))
    return result.to(first.dtype) if result.is_floating_point() else result


def _kernels() -> torch.library.Library:
    """The dispatcher takes a kernel before its op is defined, so torchvision is not imported."""
    library = torch.library.Library("torchvision", "IMPL", "AutocastXLA")
    for name in ("roi_align", "nms"):
        library.impl(name, functools.partial(_in_f32, name))
    return library


patches.LIBRARIES.append(_kernels)
