"""Ops that make tensors, copy them, or bring them to the host."""

from ._core import Guard, Layer, aten, checks, methods, record

record(aten.full.default, guard=Guard.AFTER_STOCK)
record(aten.empty.memory_format, aten.empty_strided.default, is_plumbing=True)
record(
    aten._to_copy.default,
    checks=[checks.memory_format],
    method=methods.to_copy,
    reads=True,
    name="to",
)
record(
    aten._copy_from.default,
    aten._copy_from_and_resize.default,
    method=methods.copy_from,
    is_plumbing=True,
    reads=True,
)
record(aten.copy_.default, method=methods.copy_, reads=True)
record(aten._local_scalar_dense.default, method=methods.item, reads=True, is_plumbing=True)
record(aten._to_cpu.default, method=methods.to_cpu, reads=True, is_plumbing=True)
record(aten.resize_.default, checks=[checks.resize], layer=Layer.FUNCTIONAL, is_plumbing=True)
# Plumbing that has no meaning on other devices.
record(
    aten._propagate_xla_data.default,
    aten.copy.default,
    aten.set_.source_Tensor,
    aten.lift.default,
    aten.lift_fresh.default,
    aten.alias.default,
    aten.alias_copy.default,
    aten.detach_copy.default,
    layer=Layer.NONE,
    is_plumbing=True,
)
