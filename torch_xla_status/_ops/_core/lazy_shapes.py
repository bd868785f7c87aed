"""For results that stock computes in the right shape and declares in a wrong one."""

from collections.abc import Sequence

from torch import Tensor
from torch_xla.core import xla_builder as xb

from ..._xla import xlac


def with_shape(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Call it under lazy_mode(): eager mode would run the graph while the shape is still wrong."""
    parameter = xb.mkshape(xb.tensor_shape(values).dtype, shape)
    identity = xb.create_computation("declare_shape", lambda value: value, [parameter])
    return xlac.user_computation("xla::declare_shape", [values], identity)[0].to(values.dtype)
