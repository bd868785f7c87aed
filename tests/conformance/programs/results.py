"""What a program leaves in its variables, in a form that can be sent and compared.

A variable's letter says what it holds:

x  a tensor on the device    m  a module        r  any result, with its tensors on the device
h  a tensor on the host      o  an optimizer    b  the same, computed in bf16

The others, such as `d` for a random draw on the device, are not compared.
"""

import math
import re

import torch

TOLERANCE = 1e-3  # As a share of the largest value, or of 1.
_BF16_TOLERANCE = 5e-2


def _tensor(name, tensor, device):
    place = "" if device in (None, tensor.device.type) else f" on {tensor.device.type}"
    kind = f"{tensor.dtype}{list(tensor.shape)}{' with grad' * tensor.requires_grad}{place}"
    values = tensor.detach().cpu()
    values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
    yield name, (kind, values.flatten().tolist())
    if tensor.is_leaf and tensor.grad is not None:
        yield from _tensor(f"{name}.grad", tensor.grad, device)


def _parts(name, value, device):
    if isinstance(value, torch.Tensor):
        yield from _tensor(name, value, device)
    elif isinstance(value, torch.nn.Module):
        yield from _parts(name, dict(value.state_dict(keep_vars=True)), device)
    elif isinstance(value, torch.optim.Optimizer):  # Where it counts its steps is its own affair.
        yield from _parts(name, value.state_dict()["state"], None)
    elif isinstance(value, dict | list | tuple):
        yield name, (f"{type(value).__name__} of {len(value)}", [])
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(f"{name}[{key!r}]", each, device)
    else:
        yield name, ("float", [value]) if isinstance(value, float) else (repr(value), [])


def results_of(names):
    """Returns a description and a list of numbers for each part of each variable."""
    results = {}
    for name, value in names.items():
        if re.fullmatch(r"[xhmorb]\d+", name):
            results.update(_parts(name, value, "cpu" if name[0] == "h" else names["device"]))
    return results


def are_finite(results):
    return all(math.isfinite(number) for _, numbers in results.values() for number in numbers)


def difference(expected, actual, strictness=1):
    """Describes the first one, or returns an empty string."""
    for name in expected | actual:
        (kind, wanted), (other_kind, got) = (
            side.get(name, ("missing", [])) for side in (expected, actual)
        )
        if kind != other_kind:
            return f"{name} is {other_kind}, on CPU {kind}"
        tolerance = _BF16_TOLERANCE if name[0] == "b" else TOLERANCE
        bound = tolerance / strictness * max([1, *map(abs, wanted)])
        for place, (want, number) in enumerate(zip(wanted, got, strict=True)):
            if not abs(number - want) <= bound:
                return f"{name} has {number:.5g} at {place}, on CPU {want:.5g}"
    return ""
