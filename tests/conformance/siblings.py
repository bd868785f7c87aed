"""Pairs of calls that have one signature, and so share what the extension has cached for it.

csrc/dispatch/signature.cpp says what a signature leaves out: the values of tensors and of numbers
that are operands, where a number lies between two limits, and the sizes in a pointwise call.
"""

import contextlib
import functools

import torch
from torch._subclasses import FakeTensorMode
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils import _pytree as pytree

# The first of each pair is at a limit of the dtype, and the second beyond it.
_EDGES = {
    torch.bool: [(1, 2)],
    torch.uint8: [(255, 256), (255, 256), (1, -1)],
    torch.int32: [(2**31 - 1, 2**31), (2, -2)],
    torch.int64: [(2, -2), (2.0, 0.5)],
    torch.float16: [(65504.0, 65536.0)],
}
_USUAL_NUMBERS = [(2.0, 0.0), (2.0, 0.5), (3.0, -3.0)]


def takes_a_number(op):
    return isinstance(op, BinaryUfuncInfo) and op.supports_rhs_python_scalar


def _tensors(change):
    return functools.partial(pytree.tree_map_only, torch.Tensor, change)


def _nearby(number):
    return number * 0.875 if number not in (0, 1, 2) else number


_with_other_values = _tensors(lambda t: t.flatten().flip(0).view(t.shape))
_with_other_sizes = _tensors(lambda t: torch.stack([t, t, t]) if t.dim() else t)
_with_other_numbers = functools.partial(pytree.tree_map_only, float, _nearby)


def pair_of(rng, op, inputs):
    """Returns two calls as (inputs, is_fake). A fake call is made on fake tensors."""
    (first, *rest), kwargs = inputs
    if takes_a_number(op) and rng.random() < 0.8:
        numbers = rng.choice(_EDGES.get(first.dtype, _USUAL_NUMBERS))
        return [(((first, number, *rest[1:]), kwargs), False) for number in numbers]
    siblings = [(inputs, True), (_with_other_values(inputs), False)]
    if any(type(leaf) is float for leaf in pytree.tree_leaves(inputs)):
        siblings.append((_with_other_numbers(inputs), False))
    if isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo):
        siblings.append((_with_other_sizes(inputs), False))
    return (inputs, False), rng.choice(siblings)


def call_and_discard(op, inputs, is_fake):
    """It may be a bad call. That too must leave nothing behind."""
    with contextlib.suppress(Exception):
        if is_fake:
            with FakeTensorMode() as mode:
                args, kwargs = _tensors(mode.from_tensor)(inputs)
                op(*args, **kwargs)
        else:
            op(*inputs[0], **inputs[1])
