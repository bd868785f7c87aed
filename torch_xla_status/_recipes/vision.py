"""Autocast for torchvision's ops on boxes, which it registers for CPU and CUDA alone."""

from typing import Any

import torch
from torch import Tensor

from .._xla import patches

# The dispatcher takes a kernel before its op is defined, so torchvision need not be imported.
_library = torch.library.Library("torchvision", "IMPL", "AutocastXLA")


def _widened(value: Any) -> Any:
    is_narrow = isinstance(value, Tensor) and value.dtype in (torch.bfloat16, torch.float16)
    return value.float() if is_narrow else value


def _in_f32(name: str) -> None:
    def kernel(first: Tensor, *rest: Any) -> Tensor:
        op = getattr(torch.ops.torchvision, name).default
        with torch._C._DisableAutocast():
            if not patches.are_on():
                return op(first, *rest)
            result = op(*map(_widened, (first, *rest)))
        return result.to(first.dtype) if result.is_floating_point() else result

    _library.impl(name, kernel)


_in_f32("roi_align")
_in_f32("nms")
