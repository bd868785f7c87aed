"""Targets: the compilers that a graph can be for. csrc/base/target.h defines them."""

from typing import NamedTuple

import torch_xla

from .._C import Target

FFI_DEVICE = "FFICPU"

ONE_CPU = frozenset([Target.CPU])
CPUS = ONE_CPU | {Target.SPMD_CPUS}
TPU = frozenset([Target.TPU])
NEURON = frozenset([Target.NEURON])
ACCELERATORS = TPU | NEURON | {Target.OTHER_ACCELERATOR}
DEVICES = CPUS | ACCELERATORS
# An export keeps stock's lowering if that differs from CPU only on NaN, or if shapes are dynamic.
EXPORT = frozenset([Target.EXPORT])
EVERY_TARGET = DEVICES | EXPORT

_HARDWARE = {"CPU": Target.CPU, FFI_DEVICE: Target.CPU, "TPU": Target.TPU, "NEURON": Target.NEURON}


def hardware() -> Target:
    """Returns the kind of the device that is chosen. It does not start the runtime."""
    return _HARDWARE.get(torch_xla.runtime.device_type(), Target.OTHER_ACCELERATOR)


class Compiler(NamedTuple):
    """What a builder may assume of whoever compiles its computation."""

    drops_nan: bool  # Its maximum and minimum ignore NaN.
    is_exact: bool  # It has true f64, and its matmul does not round the operands to bf16.
    # It is XLA's CPU compiler, which we have measured, without the SPMD partitioner. That one would
    # answer a flat index, or a read of one element, with a collective.
    is_one_cpu: bool
    # It is 32-bit, and quick at comparing everything with everything, but not at loops or indices.
    is_accelerator: bool


COMPILERS = {
    each: Compiler(each in CPUS, each in CPUS, each in ONE_CPU, each in ACCELERATORS)
    for each in Target
}
