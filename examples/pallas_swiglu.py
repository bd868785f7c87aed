"""Writes SwiGLU and its gradient as Pallas kernels, trains with them, and checks against PyTorch.

It needs JAX, and no TPU: python examples/pallas_swiglu.py
"""

import copy
import os

os.environ.setdefault("PJRT_DEVICE", "CPU")
os.environ.setdefault("JAX_PLATFORMS", "cpu")

import jax
import torch
import torch.nn.functional as F
from jax.experimental import pallas as pl
from torch import nn
from torch_xla.experimental.custom_kernel import make_kernel_from_pallas

import torch_xla_status  # noqa: F401


def forward_kernel(gate_ref, up_ref, out_ref):
    out_ref[...] = jax.nn.silu(gate_ref[...]) * up_ref[...]


def backward_kernel(gate_ref, up_ref, grad_ref, by_gate_ref, by_up_ref):
    gate, grad = gate_ref[...], grad_ref[...]
    sigmoid = jax.nn.sigmoid(gate)
    by_gate_ref[...] = grad * up_ref[...] * sigmoid * (1 + gate * (1 - sigmoid))
    by_up_ref[...] = grad * gate * sigmoid


def in_blocks(kernel, outputs, *inputs):
    """Runs `kernel` on each block of 8 rows. Its outputs are shaped like its inputs."""
    like = jax.ShapeDtypeStruct(inputs[0].shape, inputs[0].dtype)
    block = pl.BlockSpec((8, like.shape[1]), lambda i: (i, 0))
    specs = {"in_specs": [block] * len(inputs), "out_specs": [block] * outputs}
    return pl.pallas_call(kernel, [like] * outputs, grid=pl.cdiv(like.shape[0], 8), **specs)(
        *inputs
    )


@jax.custom_vjp
def swiglu(gate, up):
    return in_blocks(forward_kernel, 1, gate, up)[0]


swiglu.defvjp(
    lambda gate, up: (swiglu(gate, up), (gate, up)),
    lambda saved, grad: tuple(in_blocks(backward_kernel, 2, *saved, grad)),
)
xla_swiglu = make_kernel_from_pallas(swiglu, lambda gate, up: [(gate.shape, gate.dtype)])


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(16, 128), nn.Linear(16, 128), nn.Linear(128, 1)

    def forward(self, x):
        gate, up = self.gate(x), self.up(x)
        return self.down(xla_swiglu(gate, up) if x.device.type == "xla" else F.silu(gate) * up)


def train(model, inputs):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
    for x in inputs:
        loss = F.mse_loss(model(x), x[:, :1] * x[:, 1:2])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    torch.manual_seed(0)
    on_cpu, inputs = Model(), torch.randn(100, 64, 16)
    on_xla = copy.deepcopy(on_cpu).to("xla")
    losses = train(on_xla, (x.to("xla") for x in inputs))
    print(f"The loss went from {losses[0]:.2f} to {losses[-1]:.2f}.")
    torch.testing.assert_close(losses, train(on_cpu, inputs), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(on_xla.cpu().state_dict(), on_cpu.state_dict(), rtol=1e-4, atol=1e-5)
    print("The losses and the weights are PyTorch's.")
