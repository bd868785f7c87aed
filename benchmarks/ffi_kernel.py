"""Times the example's RMS-norm kernel between two other ops: in the graph, by a host round trip,
and through jax.ffi."""

import ctypes
import sys
import tempfile
from pathlib import Path

import jax
import torch
import torch.nn.functional as F
from timing import finish, medians, print_header, print_row, timed

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from ffi_rms_norm import load_kernels

from torch_xla_status import ffi


def report(rows: int, width: int) -> None:
    x, weight = torch.randn(rows, width), torch.rand(width)
    jax_inputs = jax.numpy.asarray(x.numpy()), jax.numpy.asarray(weight.numpy())
    on_xla, xla_weight = x.to("xla"), weight.to("xla")
    kernel = ffi.call("rms_norm", x)
    jax_kernel = jax.ffi.ffi_call("rms_norm", jax.ShapeDtypeStruct(x.shape, "float32"))
    jitted = jax.jit(lambda x, weight: jax_kernel(x * 2, weight, eps=1e-5) + 1)

    def round_trip(x: torch.Tensor) -> torch.Tensor:
        return F.rms_norm(x.cpu(), [width], weight, 1e-5).to("xla")

    contenders = {
        "graph": timed(lambda: finish([kernel(on_xla * 2, xla_weight, eps=1e-5) + 1])),
        "host": timed(lambda: finish([round_trip(on_xla * 2) + 1])),
        "jax": timed(lambda: jitted(*jax_inputs).block_until_ready()),
    }
    print_row(f"f32[{rows},{width}]", *(1e3 * s for s in medians(contenders, 31).values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        library = ctypes.CDLL(str(load_kernels(folder)))
    jax.ffi.register_ffi_target("rms_norm", jax.ffi.pycapsule(library.rms_norm), platform="cpu")
    print_header(["RMS norm (ms)", "in the graph", "host round trip", "jax.ffi"])
    for shape in (64, 256), (4096, 1024):
        report(*shape)
