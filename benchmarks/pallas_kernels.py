"""Times a warm call of a Pallas kernel, and sizes flash attention beside PyTorch's attention."""

import functools
import os
import sys
from pathlib import Path
from unittest import mock

os.environ.setdefault("JAX_PLATFORMS", "cpu")

import jax
import torch
import torch.nn.functional as F
from timing import finish, medians, print_header, print_row, timed
from torch_xla.experimental.custom_kernel import flash_attention

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from pallas_swiglu import swiglu, xla_swiglu

import torch_xla_status
from torch_xla_status._kernels._jax.interpreter import interpreted


def time_a_call(rows: int, width: int) -> None:
    gate, up = torch.randn(2, rows, width)
    inputs = gate.to("xla"), up.to("xla")
    arrays = jax.numpy.asarray(gate.numpy()), jax.numpy.asarray(up.numpy())
    jitted = jax.jit(jax.extend.core.jaxpr_as_fun(interpreted(jax.make_jaxpr(swiglu)(*arrays))))
    for_a_tpu = functools.partialmethod(jax.stages.Traced.lower, lowering_platforms=("tpu",))

    def on_stock() -> None:
        """Stock cannot run a kernel on this device, so it only adds a TPU's call to the graph."""
        with mock.patch.object(jax.stages.Traced, "lower", for_a_tpu):
            xla_swiglu(*inputs)

    contenders = {
        "stock": timed(on_stock, stock=True),
        "ours": timed(lambda: xla_swiglu(*inputs)),
        "run": timed(lambda: finish([xla_swiglu(*inputs)])),
        "jax": timed(lambda: jitted(*arrays)[0].block_until_ready()),
        "ops": timed(lambda: finish([F.silu(inputs[0]) * inputs[1]])),
    }
    print_row(f"f32[{rows},{width}]", *(f"{1e3 * s:.3f}" for s in medians(contenders, 15).values()))


def size_attention(tokens: int) -> None:
    inputs = [torch.randn(1, 4, tokens, 64).to("xla").requires_grad_() for _ in range(3)]

    def step(attend) -> None:
        finish(torch.autograd.grad(attend(*inputs).sum(), inputs))

    cells = []
    for attend in (
        functools.partial(flash_attention, sm_scale=0.125),
        F.scaled_dot_product_attention,
    ):
        with torch_xla_status.profile() as report:
            step(attend)
        cells += report.peak_bytes / 2**20, timed(functools.partial(step, attend))()
    print_row(tokens, *cells)


if __name__ == "__main__":
    print_header(["SwiGLU (ms)", "call, stock", "call", "call and run", "jax.jit", "ops on xla"])
    for shape in (64, 128), (1024, 1024):
        time_a_call(*shape)
    print_header(
        ["Tokens", "flash, MiB", "flash, s", "PyTorch's on xla, MiB", "PyTorch's on xla, s"]
    )
    for tokens in 1000, 10000:
        size_attention(tokens)
