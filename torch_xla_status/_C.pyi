from typing import Any

import torch

class PoolGeometry:
    spatial_rank: int
    input_shape: list[int]
    output_shape: list[int]
    kernel: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    count_include_pad: bool
    divisor_override: int

def interpose() -> None: ...
def withdraw() -> None: ...
def force_accelerator(forced: bool, /) -> None: ...
def custom_call(*args: Any) -> list[torch.Tensor]: ...
def tpu_custom_call(*args: Any) -> list[torch.Tensor]: ...
