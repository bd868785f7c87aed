"""Makes `torch.jit.trace` record a convolution. On stock its result becomes a constant.

PyTorch records only the `_convolution` inside `convolution`, and functionalization hands that one
other tensors than the tracer knows.
"""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKeySet

from .._xla import patches
from .._xla.tensor_info import is_xla_tensor

_AFTER_TRACER = torch._C._dispatch_keyset_full_after("Tracer")


def _convolution(keys: DispatchKeySet, input: Tensor, *args: Any) -> Tensor:
    if not is_xla_tensor(input):
        return torch.ops.aten.convolution.default.redispatch(keys & _AFTER_TRACER, input, *args)
    cudnn_settings = False, False, True, True
    return torch.ops.aten._convolution.default(input, *args, *cudnn_settings)


def _kernels() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        library.impl("convolution", _convolution, "Tracer", with_keyset=True)
    return library


patches.LIBRARIES.append(_kernels)
