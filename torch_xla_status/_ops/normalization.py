"""Batch norm, of which stock makes layer, group and instance norm too."""

from typing import Any

from torch._decomp import decomposition_table

from .._C import Guard, Layer, checks, methods
from .records import Op, aten, record


def batch_norm_backward(op: Op, *args: Any) -> Any:
    """Uses PyTorch's decomposition in eval mode."""
    training = args[7]
    return None if training else decomposition_table[aten.native_batch_norm_backward.default](*args)


# Its meta kernel is a slow decomposition that checks little.
record(
    aten.native_batch_norm.default,
    aten._native_batch_norm_legit.default,
    aten._native_batch_norm_legit.no_stats,
    checks=[checks.floating, checks.real, checks.batch_norm],
    guard=Guard.OFF,
)
# Functionalization takes the running statistics for the first two results.
record(aten._native_batch_norm_legit.out, layer=Layer.FUNCTIONAL, method=methods.out_overload)
record(aten.native_batch_norm_backward.default, corrections=[batch_norm_backward])
