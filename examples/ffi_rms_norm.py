"""Compiles a C++ RMS-norm kernel, trains a model through it on xla, and compares with CPU.

Needs the `ffi` extra and a C++ compiler. Exits non-zero on any mismatch.
"""

import copy
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import torch_xla

from torch_xla_status import StatusError, ffi


def load_kernels(folder: str) -> Path:
    source, library = Path(__file__).with_name("rms_norm.cc"), Path(folder, "rms_norm.so")
    flags = ["-std=c++17", "-O3", "-fopenmp-simd", "-shared", "-fPIC"]
    subprocess.run(
        ["c++", *flags, "-isystem", ffi.include_dir(), source, "-o", library], check=True
    )
    ffi.use_cpu_plugin()
    ffi.register("rms_norm", library)
    ffi.register("rms_norm_backward", library)
    return library


@torch.library.custom_op("example::rms_norm", mutates_args=())
def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
    return ffi.call("rms_norm", x)(x, weight, eps=eps)


@torch.library.custom_op("example::rms_norm_backward", mutates_args=())
def rms_norm_backward(
    grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, eps: float
) -> tuple[torch.Tensor, torch.Tensor]:
    return ffi.call("rms_norm_backward", [x, weight])(grad, x, weight, eps=eps)


def save(ctx: Any, inputs: Any, output: torch.Tensor) -> None:
    x, weight, ctx.eps = inputs
    ctx.save_for_backward(x, weight)


def backward(ctx: Any, grad: torch.Tensor) -> Any:
    return *rms_norm_backward(grad, *ctx.saved_tensors, ctx.eps), None


rms_norm.register_autograd(backward, setup_context=save)
# torch.compile asks these for the results' shapes.
rms_norm.register_fake(lambda x, weight, eps: torch.empty_like(x))
rms_norm_backward.register_fake(lambda _, x, w, eps: (torch.empty_like(x), torch.empty_like(w)))


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.last = torch.nn.Linear(8, 32), torch.nn.Linear(32, 1)
        self.weight = torch.nn.Parameter(torch.rand(32) + 0.5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        if x.is_xla:
            return self.last(rms_norm(x, self.weight, 1e-5).tanh())
        return self.last(F.rms_norm(x, [32], self.weight, 1e-5).tanh())


def train(model: Any, x: torch.Tensor) -> list[torch.Tensor]:
    """Returns the losses, then the last gradients."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
    for _ in range(30):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), x[:, :1] - x[:, 1:2])
        loss.backward()
        optimizer.step()
        torch_xla.sync()
        losses.append(loss.detach().cpu())
    return [torch.stack(losses), *(p.grad.cpu() for p in model.parameters())]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        load_kernels(folder)
    torch.manual_seed(0)
    model, x = Model(), torch.randn(64, 8)
    lazy, compiled = (copy.deepcopy(model).to("xla") for _ in range(2))
    expected = train(model, x)
    for name, on_xla in ("lazy", lazy), ("compiled", torch.compile(compiled, backend="openxla")):
        actual = train(on_xla, x.to("xla"))
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)
        first, *_, last = actual[0]
        print(f"{name}: loss {first:.3f} -> {last:.3f}; losses and gradients match CPU")

    print("\nA kernel's error:")
    try:
        rms_norm(torch.ones(2, 32).to("xla"), lazy.weight, -1.0).cpu()
    except StatusError as error:
        print(error.code.name, *traceback.format_exception_only(error))
    else:
        sys.exit("The kernel accepted a negative eps.")
    torch.testing.assert_close(lazy(x.to("xla")).cpu(), model(x), rtol=1e-3, atol=1e-4)
    print("The model still works.")


if __name__ == "__main__":
    main()
