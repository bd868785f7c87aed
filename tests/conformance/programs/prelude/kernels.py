"""JAX's functions and torch_xla's kernels on matrices of four by four. cpu.py has their twins."""

import sys
import types

import jax
import torch
import torch_xla.core.xla_builder as xb
from jax.experimental import pallas
from torch_xla.experimental import assume_pure, custom_kernel, xla_quantized_matmul


def _sine(x):
    return jax.numpy.sin(x)


def jax_sine(x):
    xb._jax_to_xla_computation_cache_elements()
    return xb.call_jax(_sine, (x,))


def _difference(x, y):
    def kernel(x_ref, y_ref, out_ref):
        out_ref[...] = x_ref[...] - y_ref[...]

    return 3 * pallas.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(y, x)


def pallas_difference(x, y):
    return custom_kernel.make_kernel_from_pallas(_difference, lambda x, y: [(x.shape, x.dtype)])(
        x, y
    )


def flash(x, causal):
    heads = x[None, None]
    return custom_kernel.flash_attention(heads, heads, heads, causal, sm_scale=0.5)[0, 0]


def flash_op(x):
    heads = x[None, None]
    return torch.ops.xla.flash_attention(heads / 2, heads, heads)[0, 0]


def _ints(like, *values):
    return torch.tensor(values, dtype=torch.int32).to(like.device)


def grouped_product(x, y):
    return custom_kernel.gmm(x, torch.stack([y, -y]), _ints(x, 1, 3))


def transposed_grouped_product(x, y):
    return custom_kernel.tgmm(x, y, _ints(x, 4))[0]


def quantized_product(x, bits):
    weight = torch.eye(4, dtype=torch.int8).to(x.device)
    if bits == 8:
        return custom_kernel.quantized_matmul_int8(x, weight, x[0])
    return torch.ops.xla.quantized_matmul(x, weight, x[0], int4_weight=True)


def paged(x):
    """One sequence of one token, which attends to its own value."""
    pages = x.bfloat16().float()[None, :, None]
    return custom_kernel.paged_attention(x[:1, None], pages, pages, _ints(x, 1), _ints(x, [0]), 1)


def _allow_torchax():
    """It imports flax, only to save checkpoints."""
    sys.modules["flax"] = types.ModuleType("flax")
    sys.modules["flax.training"] = types.SimpleNamespace(checkpoints=None)


def pure(function):
    _allow_torchax()
    return assume_pure.assume_pure(function)


def pure_module(module):
    _allow_torchax()
    return assume_pure.PureModule(module)


def pure_torch(function):
    with torch.no_grad():
        return assume_pure.assume_pure_torch(function, use_cache=True)
