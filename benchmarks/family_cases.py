"""The calls of families.py. `n` is 1 or 10.

X(*shape) is a computed f32 tensor, G the same with a gradient, and I(limit, *shape) holds integers.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

CASES = """
F.adaptive_max_pool1d(X(8 * n, 64, 20001), 1)
F.adaptive_max_pool1d(G(8, 64, 2001 * n), 1)
F.adaptive_max_pool1d(G(8, 64, 2001 * n), 7)
F.adaptive_max_pool1d(X(8, 64, 2000 * n), 4)
F.adaptive_max_pool2d(X(8 * n, 256, 28, 28), 1)
F.adaptive_max_pool2d(G(8 * n, 256, 28, 28), 1)
F.adaptive_max_pool2d(X(8 * n, 64, 56, 56), 7)
F.adaptive_max_pool2d(X(8 * n, 64, 60, 60), 7)
F.adaptive_max_pool2d(G(8 * n, 64, 60, 60), 7)
F.adaptive_max_pool2d(G(8 * n, 64, 7, 7), 30)
F.adaptive_max_pool3d(G(2 * n, 32, 16, 28, 28), 1)
F.adaptive_max_pool3d(G(2 * n, 32, 16, 28, 28), 5)
F.adaptive_avg_pool1d(G(8, 64, 2001 * n), 7)
F.adaptive_avg_pool1d(X(8, 64, 2001 * n), 1500 * n)
F.adaptive_avg_pool2d(X(8 * n, 64, 60, 60), 7)
F.adaptive_avg_pool2d(G(8 * n, 64, 56, 56), 7)
F.adaptive_avg_pool2d(G(8 * n, 64, 7, 7), 30)
F.adaptive_avg_pool3d(G(2 * n, 32, 16, 28, 28), 5)
F.max_pool1d(X(8, 64, 2001 * n), 2001 * n)
F.max_pool1d(G(8, 64, 2001 * n), 2001 * n)
F.max_pool1d(G(8, 16, 2001 * n), 101, 1)
F.max_pool1d(X(8, 64, 2001 * n), 64)
F.max_pool1d(G(8, 64, 2001 * n), 5, 2, dilation=7)
F.max_pool2d(X(8 * n, 64, 56, 56), 56)
F.max_pool2d(G(8 * n, 64, 56, 56), 56)
F.max_pool2d(X(8 * n, 64, 56, 56), 2)
F.max_pool2d(X(8 * n, 64, 112, 112), 3, 2, 1)
F.max_pool2d(X(8 * n, 64, 56, 56), 8)
F.max_pool2d(X(8 * n, 64, 56, 56), 3, 1, 1, 2)
F.max_pool2d(X(8 * n, 128, 20, 20), 13, 1, 6)
F.max_pool2d(G(8 * n, 128, 20, 20), 13, 1, 6)
F.max_pool3d(X(2 * n, 32, 16, 28, 28), (16, 28, 28))
F.avg_pool1d(G(8, 64, 2001 * n), 2001 * n)
F.avg_pool1d(G(8, 16, 2001 * n), 101, 7)
F.avg_pool2d(X(8 * n, 64, 56, 56), 56)
F.avg_pool2d(G(8 * n, 64, 56, 56), 14)
F.avg_pool2d(G(8 * n, 64, 56, 56), 3, 2, 1, True)
F.avg_pool2d(G(8 * n, 64, 56, 56).bfloat16(), 2)
F.interpolate(G(1, 1, 48000 * n), 132300 * n, mode="linear")
F.interpolate(X(1, 2, 48000 * n), 16000 * n, mode="linear")
F.interpolate(G(8, 1, 200 * n), scale_factor=256)
F.interpolate(G(8, 80, 200 * n), scale_factor=8, mode="linear")
F.interpolate(G(8, 64, 2001 * n), 3, mode="linear")
F.interpolate(G(8 * n, 64, 1, 1), 64, mode="bilinear")
F.interpolate(X(8 * n, 64, 32, 32), scale_factor=2)
F.interpolate(G(8 * n, 64, 32, 32), scale_factor=2)
F.interpolate(G(2 * n, 21, 16, 16), 256, mode="bilinear")
F.interpolate(X(n, 3, 1000, 1500), 224, mode="bilinear")
F.interpolate(G(n, 3, 1000, 1500), 32, mode="bicubic")
F.interpolate(X(n, 3, 1000, 1500), 32, mode="bicubic", antialias=True)
F.interpolate(G(n, 3, 1000, 1500), 224, mode="bilinear", antialias=True)
F.interpolate(G(n, 8, 4, 4, 4), 64, mode="trilinear")
F.grid_sample(G(n, 3, 1000, 1000), G(n, 8, 8, 2) / 2, align_corners=False)
F.grid_sample(X(n, 64, 256, 256), X(n, 1, 500, 2) / 2, align_corners=False)
F.grid_sample(G(n, 1, 8, 8), G(n, 500, 500, 2) / 2, align_corners=False)
F.grid_sample(X(n, 3, 256, 256), X(n, 256, 256, 2) / 2, "bicubic", align_corners=False)
F.grid_sample(G(4 * n, 3, 128, 128), G(4 * n, 128, 128, 2) / 2, align_corners=False)
F.grid_sample(G(2000 * n, 1, 32, 32), X(2000 * n, 9, 9, 2) / 2, align_corners=True)
F.grid_sample(G(n, 1, 64, 64, 64), G(n, 64, 64, 64, 3) / 2, align_corners=False)
F.unfold(G(2 * n, 16, 32, 32), 11, padding=5)
F.unfold(G(8 * n, 64, 32, 32), 32)
F.unfold(G(8 * n, 3, 224, 224), 16, stride=8)
F.fold(G(8 * n, 768, 729), 224, 16, stride=8)
G(1, 160000 * n).unfold(1, 1024, 256)
G(64, 1000 * n).unfold(1, 16, 1)
G(4000 * n, 64).unfold(0, 2, 500)
F.ctc_loss(G(500, 4 * n, 32).log_softmax(2), I(31, 4 * n, 500) + 1, [500] * 4 * n, [17] * 4 * n)
F.ctc_loss(G(500, 4 * n, 32).log_softmax(2), I(31, 260 * n) + 1, [500] * 4 * n, [65] * 4 * n)
F.ctc_loss(G(2000, 4 * n, 32).log_softmax(2), I(31, 4 * n, 40) + 1, [200] * 4 * n, [40] * 4 * n)
F.ctc_loss(G(200, 4 * n, 5000).log_softmax(2), I(31, 4 * n, 40) + 1, [200] * 4 * n, [40] * 4 * n)
F.ctc_loss(G(1000 * n, 1, 32).log_softmax(2), I(31, 1, 100) + 1, [1000 * n], [100])
X(1000 * n, 1000).cummin(1)
G(1000, 1000 * n).cummin(1)
X(1000000 * n).cummin(0)
X(100000 * n, 4).cummin(1)
X(1000 * n, 1000).cummax(1)
X(100000 * n, 4).cummax(1)
torch.searchsorted(X(1000000 * n), X(10))
torch.searchsorted(X(100000), X(100000 * n))
torch.bucketize(X(1000000 * n), X(256))
torch.bucketize(X(1000000 * n), X(4))
torch.isin(I(100, 1000000 * n), I(100, 30))
torch.isin(I(9**6, 10), I(9**6, 100000 * n))
torch.isin(I(9**6, 100000 * n), I(9**6, 1000))
X(1000000 * n).histc(100, -3, 3)
X(100).histc(1000000 * n, -3, 3)
torch.linalg.solve_triangular(X(256, 256) / 99 + E(256), G(100 * n, 256, 1), upper=False)
torch.linalg.solve_triangular(G(10000 * n, 3, 3) / 9 + E(3), G(10000 * n, 3, 1), upper=True)
torch.linalg.solve_triangular(X(n, 1000, 1000) / 999 + E(1000), X(n, 1000, 1), upper=True)
torch.linalg.solve_triangular(X(24 * n, 32, 32) / 99 + E(32), X(24 * n, 32, 1), upper=True)
torch.cholesky_solve(X(100 * n, 128, 1), X(128, 128) / 99 + E(128))
torch.cholesky_solve(X(100 * n, 128, 1), X(100 * n, 128, 128) / 99 + E(128))
torch.addbmm(G(128), G(16 * n, 128, 16), G(16 * n, 16, 128))
torch.addmv(G(1), G(1000 * n, 1000), G(1000))
torch.fft.rfft(X(1000 * n, 1024)).abs()
torch.view_as_real(torch.fft.rfft(X(480000 * n)))
torch.view_as_real(torch.fft.rfft(X(100 * n, 10007)))
torch.view_as_real(torch.fft.fft(X(100000 * n, 8), dim=1))
torch.view_as_real(torch.fft.fft2(X(8 * n, 256, 256)))
torch.fft.irfft(torch.view_as_complex(X(1000 * n, 513, 2)))
torch.fft.irfft2(torch.view_as_complex(X(256 * n, 64, 33, 2)))
torch.stft(X(8, 48000 * n), 400, window=X(400), return_complex=True).abs()
X(1000 * n, 1000).lgamma()
(X(1000 * n, 1000).abs() + 20).digamma()
X(1000 * n, 1000).polygamma(1)
X(1000 * n, 1000).sinc()
X(1000 * n, 1000).double().exp2()
torch.logaddexp(G(1000 * n, 1), G(1000))
X(1000 * n, 1).lgamma() + X(1000)
torch.special.xlog1py(X(1000 * n, 1), X(1000).abs())
G(1000 * n, 1000).renorm(2, 1, 1)
G(1000 * n, 1000).relu()
G(1000 * n, 1000).clamp(-1, 1)
X(1000 * n, 1000).amax(1)
X(1000, 1000 * n).amax(0)
X(1000000 * n).max()
X(16 * n, 50000).argmax(1)
G(1000 * n, 1000).max(1)
X(100000 * n, 8).max(1)
X(8 * n, 21, 128, 128).argmax(1)
X(100 * n, 1000).sort()
X(100 * n, 1000).sort(stable=True)
X(4 * n, 50000).topk(50)
G(1000 * n, 1000).logsumexp(1)
X(1000 * n, 1000).log2()
X(1000 * n, 1000) // 0.3
X(1000 * n, 1000) % X(1000)
I(10**6, 1000 * n, 1000) // 7
F.elu(G(1000 * n, 1000))
F.logsigmoid(G(1000 * n, 1000))
X(1000 * n, 1000).lerp(X(1000 * n, 1000), X(1000))
F.batch_norm(G(8 * n, 64, 56, 56), None, None, G(64), G(64), True)
F.layer_norm(G(1000 * n, 1000), [1000], G(1000), G(1000))
F.layer_norm(X(100000 * n, 8), [8])
F.group_norm(G(8 * n, 64, 32, 32), 8)
G(1000 * n, 1000).bfloat16().sum(1)
X(1000 * n, 1000).bfloat16().cumsum(1)
(X(100 * n, 1000) > 0).cumsum(1)
F.dropout(G(1000 * n, 1000).bfloat16(), 0.1)
X(1000 * n, 1000).exponential_()
X(1000 * n, 1000).norm(math.inf)
torch.cdist(X(n, 300, 64), X(1, 300, 64), 1)
X(100 * n, 1000).masked_scatter(X(1000) > 0, X(100000 * n))
X(1000, 64).scatter_reduce(0, I(1000, 10000 * n, 64), X(10000 * n, 64), "amax")
torch.linspace(0, 1, 1000000 * n, device="xla")
F.conv2d(G(2 * n, 32, 32, 32).bfloat16(), G(32, 32, 3, 3).bfloat16())
""".strip().splitlines()


class Maker:
    """Evaluates a call, on the same uploaded tensors each time."""

    def __init__(self, scale: int) -> None:
        self.leaves: list[Tensor] = []
        self.bytes = 0
        self._scale, self._next = scale, 0
        self._uploaded: list[Tensor] = []

    def evaluate(self, expression: str) -> Any:
        self._next = 0
        makers = {
            "X": lambda *shape: self._tensor(lambda: torch.randn(shape)) * 1.5,
            "G": lambda *shape: self._tensor(lambda: torch.randn(shape), True) * 1.5,
            "I": lambda limit, *shape: self._tensor(lambda: torch.randint(limit, shape)),
            "E": lambda size: self._tensor(lambda: torch.eye(size)),
        }
        return eval(expression, {"torch": torch, "F": F, "math": math, "n": self._scale, **makers})

    def _tensor(self, make: Callable[[], Tensor], is_leaf: bool = False) -> Tensor:
        if self._next == len(self._uploaded):
            tensor = make().to("xla").requires_grad_(is_leaf)
            self._uploaded.append(tensor)
            self.bytes += tensor.nbytes
            if is_leaf:
                self.leaves.append(tensor)
        self._next += 1
        return self._uploaded[self._next - 1]
