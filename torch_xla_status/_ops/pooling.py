"""Pooling and unpooling, which csrc/tensor_methods produces."""

import math

import torch
from torch import Tensor

from ._core import Guard, Layer, aten, checks, methods, overloads, record
from ._core.values import Checks, in_range

xla = torch.ops.xla


def positions_exist(indices: Tensor, output_size: list[int]) -> Checks:
    if 0 not in output_size:
        yield in_range("`indices`", indices, math.prod(output_size), RuntimeError)


record(
    aten.avg_pool1d.default, layer=Layer.ENTRY, checks=[checks.avg_pool1d], wrappers=["lp_pool1d"]
)
record(aten.avg_pool2d.default, method=methods.avg_pool2d, wrappers=["lp_pool2d"])
record(aten.avg_pool2d_backward.default, method=methods.avg_pool2d_backward)
record(aten.avg_pool3d.default, method=methods.avg_pool3d, wrappers=["lp_pool3d"])
record(aten.avg_pool3d_backward.default, method=methods.avg_pool3d_backward)
record(aten.threshold_backward.default, method=methods.threshold_backward, guard=Guard.ON)

record(aten.max_pool1d.default, layer=Layer.ENTRY, method=methods.max_pool1d)
record(aten.max_pool2d.default, layer=Layer.ENTRY, method=methods.max_pool2d)
record(aten.max_pool3d.default, layer=Layer.ENTRY, method=methods.max_pool3d)
record(
    aten.max_pool1d_with_indices.default, layer=Layer.ENTRY, checks=[checks.max_pool1d_with_indices]
)
record(aten.max_pool2d_with_indices.default, method=methods.max_pool2d_with_indices)
record(aten.max_pool2d_with_indices_backward.default, method=methods.max_pool2d_backward)
record(aten.max_pool3d_with_indices.default, method=methods.max_pool3d_with_indices)
record(aten.max_pool3d_with_indices_backward.default, method=methods.max_pool3d_backward)
record(xla.max_pool2d_forward.default, method=methods.max_pool2d)
record(xla.max_pool2d_backward.default, method=methods.xla_max_pool2d_backward)
record(
    aten.max_unpool2d.default,
    method=methods.max_unpool2d,
    values=positions_exist,
    wrappers=["max_unpool1d"],
)
record(aten.max_unpool3d.default, method=methods.max_unpool3d, values=positions_exist)

record(aten.adaptive_avg_pool1d.default, layer=Layer.ENTRY, checks=[checks.adaptive_avg_pool1d])
record(aten.adaptive_avg_pool2d.default, layer=Layer.ENTRY, checks=[checks.adaptive_avg_pool2d])
record(aten.adaptive_avg_pool3d.default, layer=Layer.ENTRY, checks=[checks.adaptive_avg_pool3d])
record(aten._adaptive_avg_pool2d.default, method=methods.adaptive_avg_pool2d)
record(aten._adaptive_avg_pool2d_backward.default, method=methods.adaptive_avg_pool2d_backward)
record(aten._adaptive_avg_pool3d.default, method=methods.adaptive_avg_pool3d)
record(aten._adaptive_avg_pool3d_backward.default, method=methods.adaptive_avg_pool3d_backward)
record(aten.adaptive_max_pool1d.default, layer=Layer.ENTRY, checks=[checks.adaptive_max_pool1d])
record(aten.adaptive_max_pool2d.default, method=methods.adaptive_max_pool2d)
record(aten.adaptive_max_pool2d_backward.default, method=methods.adaptive_max_pool2d_backward)
record(aten.adaptive_max_pool3d.default, method=methods.adaptive_max_pool3d)
record(aten.adaptive_max_pool3d_backward.default, method=methods.adaptive_max_pool3d_backward)

record(
    *overloads("avg_pool1d avg_pool2d avg_pool3d max_unpool2d max_unpool3d", "out"),
    *overloads("max_pool2d_with_indices max_pool3d_with_indices", "out"),
    *overloads("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d", "out"),
    *overloads("adaptive_max_pool2d adaptive_max_pool3d", "out"),
    *overloads("_adaptive_avg_pool2d _adaptive_avg_pool3d", "out"),
    *overloads("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", "out"),
    *overloads("avg_pool2d_backward avg_pool3d_backward", "grad_input"),
    *overloads("max_pool2d_with_indices_backward max_pool3d_with_indices_backward", "grad_input"),
    *overloads("adaptive_max_pool2d_backward adaptive_max_pool3d_backward", "grad_input"),
    layer=Layer.FUNCTIONAL,
    method=methods.out_overload,
)
record(
    aten.adaptive_avg_pool3d_backward.grad_input,
    layer=Layer.FUNCTIONAL,
    method=methods.adaptive_avg_pool3d_backward_out,
)
