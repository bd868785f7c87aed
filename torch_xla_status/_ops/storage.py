"""Ops that make tensors, copy them, or bring them to the host."""

from torch import Tensor

from ._core import Guard, Layer, Op, aten, checks, methods, overloads, record


def without_a_view(op: Op, size: list[int], physical_layout: list[int]) -> Tensor | None:
    """Is no view of another tensor, so that a failed step can undo its updates."""
    if physical_layout != list(range(len(size))):
        return None
    options = {name: op.arguments[name] for name in ("dtype", "layout", "device", "pin_memory")}
    return aten.empty(size, **options)


# `to_empty()` makes each weight and buffer with it.
record(aten.empty_permuted.default, corrections=[without_a_view], is_plumbing=True)
record(aten.full.default, guard=Guard.AFTER_STOCK)
record(aten.empty.memory_format, aten.empty_strided.default, is_plumbing=True)
record(
    aten._to_copy.default,
    checks=[checks.memory_format],
    method=methods.to_copy,
    reads=True,
    name="to",
)
COPIES = overloads("_copy_from _copy_from_and_resize")
record(*COPIES, method=methods.copy_from, is_plumbing=True, reads=True)
record(aten.copy_.default, method=methods.copy_, reads=True)
record(aten.copy.default, method=methods.copy_, is_plumbing=True)
record(aten._local_scalar_dense.default, method=methods.item, reads=True, is_plumbing=True)
record(aten._to_cpu.default, method=methods.to_cpu, reads=True, is_plumbing=True)
record(aten.resize_.default, checks=[checks.resize], layer=Layer.FUNCTIONAL, is_plumbing=True)
# Plumbing that has no meaning on other devices.
PLUMBING = overloads("_propagate_xla_data lift lift_fresh alias alias_copy detach_copy")
record(*PLUMBING, aten.set_.source_Tensor, layer=Layer.NONE, is_plumbing=True)
