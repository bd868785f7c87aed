import contextlib
import re

import jax
import pytest
import torch
import torch_xla
from jax.experimental import pallas

from torch_xla_status import _C

needs_pinned_jax = pytest.mark.skipif(
    jax.__version__ != "0.7.1", reason="torch_xla wrote this kernel for JAX 0.7.1"
)


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def on_xla(*tensors):
    return [each.detach().to("xla").requires_grad_(each.requires_grad) for each in tensors]


def with_gradients(output, inputs):
    """Returns the output, and the gradients of a weighted sum of it."""
    weights = torch.arange(output.numel()).cos().view(output.shape).to(output.device, output.dtype)
    wanted = [each for each in inputs if each is not None and each.requires_grad]
    results = [output, *(torch.autograd.grad(output, wanted, weights) if wanted else ())]
    if output.device.type == "xla":
        torch_xla.sync()  # One graph, where each read would compile its own.
    return results


def subtract(x, y, **options):
    def kernel(x_ref, y_ref, out_ref):
        out_ref[...] = x_ref[...] - y_ref[...]

    return pallas.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), **options)(x, y)


def like_first(x, *others):
    return [(x.shape, x.dtype)]


@contextlib.contextmanager
def for_a_tpu():
    """Makes the graphs that a TPU would get. They must be dropped before the next sync."""
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(_C, "current_target", lambda: _C.Target.TPU)
        yield


def hlo(*tensors):
    return torch_xla._XLAC._get_xla_tensors_hlo(list(tensors))


def instructions(*tensors):
    """Returns the shape and the op of each instruction that computes something."""
    found = re.findall(r"= (\(.*?\)|\S+) ([a-z-]+)\(", hlo(*tensors))
    plumbing = "parameter", "call", "tuple", "get-tuple-element"
    return sorted(each for each in found if each[1] not in plumbing)
