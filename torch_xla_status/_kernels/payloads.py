"""The payloads of `trace_pallas`, which remember the kernel that they hold."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _C
from .._xla.patches import Function, outside_dynamo
from . import calls, tracing
from .jaxprs import Equation
from .tracing import Traced

CUSTOM_KERNEL = "torch_xla.experimental.custom_kernel"


def kernel_array(aval: Any, used_sizes: Sequence[int] | None = None) -> _C.KernelArray:
    return _C.KernelArray(getattr(torch, aval.dtype.name), aval.shape, used_sizes or aval.shape)


def _used_sizes(mapping: Any) -> list[int]:
    """Stock's flash attention hands a kernel only the part of an operand that it reads."""
    from jax.extend.core import Literal

    indices = mapping.index_map_jaxpr.jaxpr.outvars
    shape = getattr(mapping, "array_aval", None) or mapping.array_shape_dtype
    return [
        min(size, getattr(block, "block_size", size))
        if isinstance(index, Literal) and index.val == 0
        else size
        for size, block, index in zip(shape.shape, mapping.block_shape, indices, strict=False)
    ]


class Payload(str):
    """A kernel as the TPU's compiler reads it. `_xla_tpu_custom_call` uses the rest."""

    kernel: Equation

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    @functools.cached_property
    def signature(self) -> _C.KernelSignature:
        grid = self.kernel.params["grid_mapping"]
        blocked = list(map(_used_sizes, grid.block_mappings[: grid.num_inputs]))
        used = [None] * (len(self.kernel.invars) - len(blocked)) + blocked
        operands = map(kernel_array, (each.aval for each in self.kernel.invars), used)
        outputs = [kernel_array(each.aval) for each in self.kernel.outvars]
        return _C.KernelSignature(list(operands), outputs)

    @functools.cached_property
    def _function(self) -> Function:
        import jax.numpy as jnp

        kernel = self.kernel

        def function(*operands: Any) -> Any:
            whole = (
                jnp.pad(each, [(0, a - b) for a, b in zip(var.aval.shape, each.shape, strict=True)])
                if each.shape != var.aval.shape
                else each
                for each, var in zip(operands, kernel.invars, strict=True)
            )
            # Stock's call of a payload aliases no operand.
            return kernel.primitive.bind(*whole, **kernel.params | {"input_output_aliases": ()})

        return function

    def interpret(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return list(
            calls.add_to_graph(*tracing.trace("tpu_custom_call", self._function, inputs, {}))
        )


def is_passed_as_traced(kernel: Equation) -> bool:
    """JAX converts booleans and random keys on their way to a kernel, and PyTorch lacks a few."""
    names = (each.aval.dtype.name for each in [*kernel.invars, *kernel.outvars])
    return all(name != "bool" and hasattr(torch, name) for name in names)


@outside_dynamo
def payload_of(traced: Traced) -> str | None:
    if "payload" not in traced.derived:
        from torch_xla.experimental.custom_kernel import _extract_backend_config

        payload = _extract_backend_config(traced.for_a_tpu().compiler_ir())
        kernel, *others = traced.kernels or [None]
        is_plain = kernel and kernel.primitive.name == "pallas_call" and is_passed_as_traced(kernel)
        if payload and is_plain and not others:
            payload = Payload(payload)
            payload.kernel = kernel
        traced.derived["payload"] = payload
    return traced.derived["payload"]
