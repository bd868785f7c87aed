"""Tolerances for compare(): how far rounding alone can move an op's result."""

import math
import re
from collections.abc import Callable, Sequence

import torch
import torch_xla.backends
from torch import Tensor

from ..._xla.emit import xla_type
from ..._xla.targets import ACCELERATORS, hardware

# The machine epsilon of each of XLA's types.
_EPSILONS = {
    "bf16": 2**-7,
    "f16": 2**-10,
    "f32": 2**-23,
    "c64": 2**-23,
    "f64": 2**-52,
    "c128": 2**-52,
}
_MATMUL_EPSILONS = {"default": _EPSILONS["bf16"], "high": 2**-15}
_MULTIPLIES_MATRICES = re.compile(r"mm$|mv$|dot|conv|linear|attention|cdist|linalg|einsum")
# Approximations of functions such as tanh and erf are off by this many epsilons.
_MAX_ULPS, _MAX_NARROW_ULPS = 64, 2
_TIMES_THE_NOISE = 8


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def epsilon(op: str, tensors: Sequence[Tensor]) -> float:
    """Returns the relative precision with which the device computes the op."""
    inexact = {t.dtype for t in tensors if _is_inexact(t)}
    epsilons = [_EPSILONS.get(xla_type(dtype)) or torch.finfo(dtype).eps for dtype in inexact]
    if epsilons and hardware() in ACCELERATORS and _MULTIPLIES_MATRICES.search(op):
        epsilons.append(_MATMUL_EPSILONS.get(torch_xla.backends.get_mat_mul_precision(), 0))
    return max(epsilons, default=0)


def default_rtol(epsilon: float, inputs: Sequence[Tensor], output: Tensor) -> float:
    """A sum's error grows with the root of its length, which the sizes give away."""
    *_, second, first = [1, 1, *sorted(tensor.numel() for tensor in inputs)]
    outputs = max(output.numel(), 1)
    terms = max(first / outputs, math.sqrt(first * second / outputs))
    if epsilon > _EPSILONS["f32"]:  # Sums are taken in f32.
        return _MAX_NARROW_ULPS * epsilon + _EPSILONS["f32"] * math.sqrt(terms)
    return epsilon * max(_MAX_ULPS, math.sqrt(terms))


def errors(actual: Tensor, expected: Tensor) -> Tensor:
    """Returns the distances. Equal infinities and two NaNs have none, and one NaN has any."""
    if not _is_inexact(actual):
        return (actual.double() - expected.double()).abs().maximum((actual != expected).double())
    if actual.element_size() < 4:
        actual, expected = actual.float(), expected.float()
    are_equal = (actual == expected) | (actual.isnan() & expected.isnan())
    return (actual - expected).abs().nan_to_num(math.inf, math.inf).masked_fill(are_equal, 0)


def magnitudes(values: Tensor) -> Tensor:
    wide = values if values.is_complex() or values.dtype == torch.float64 else values.float()
    return wide.abs().nan_to_num(0, 0)


def typical(values: Tensor) -> float:
    """Returns the root mean square."""
    norm = torch.linalg.vector_norm(magnitudes(values), dtype=torch.float64).item()
    return norm / math.sqrt(max(values.numel(), 1))


def noise(
    on_cpu: Callable[[list[Tensor]], dict[str, Tensor]], inputs: list[Tensor], epsilon: float
) -> dict[str, float]:
    """Returns how far each result may move by rounding alone, as where terms cancel."""
    generator = torch.Generator().manual_seed(0)

    def perturbed(values: Tensor) -> Tensor:
        if not _is_inexact(values):
            return values
        steps = torch.randint(-2, 3, values.shape, generator=generator, device="cpu")
        return (values * (1 + steps.double() * epsilon)).to(values.dtype)

    still, moved = on_cpu(inputs), on_cpu(list(map(perturbed, inputs)))
    return {
        name: _TIMES_THE_NOISE * errors(moved[name], values).nan_to_num(0, 0).max().item()
        if values.numel() and moved[name].shape == values.shape and _is_inexact(values)
        else 0
        for name, values in still.items()
    }
