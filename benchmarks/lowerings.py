"""Times each family of lowerings against stock's CPU fallback, between two other ops."""

import argparse
import re
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from timing import finish, medians, print_header, print_row, restart_without_page_faults, timed
from torch import Tensor

FEATURES, MATRIX = [8, 64, 32, 32], [1024, 1024]


def resizing(mode: str, scale: float, **options: Any) -> Callable[[Tensor], Tensor]:
    return lambda x: F.interpolate(x, scale_factor=scale, mode=mode, **options)


def sampling(mode: str) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, grid: F.grid_sample(x, grid / 2, mode, align_corners=False)


def ctc(logits: Tensor, labels: Tensor) -> Tensor:
    targets = labels.detach().mul(9).abs().long() % 31 + 1
    return F.ctc_loss(logits.log_softmax(2), targets, [400] * 16, [80] * 16)


def well_posed(matrix: Tensor) -> Tensor:
    return matrix / matrix.shape[-1] + torch.eye(matrix.shape[-1], device=matrix.device)


def solve(matrix: Tensor, other: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(well_posed(matrix), other, upper=False)


def each_element(function: Callable[..., Tensor], operands: int = 1) -> tuple[Any, ...]:
    return function.__name__.removeprefix("special_"), function, *[MATRIX] * operands


# A name, a function, and the shapes of its inputs.
CASES: list[tuple[Any, ...]] = [
    ("interpolate, nearest 1-D", resizing("nearest", 2), [8, 128, 1000]),
    ("interpolate, linear 1-D", resizing("linear", 2), [8, 128, 1000]),
    ("interpolate, nearest-exact", resizing("nearest-exact", 2), FEATURES),
    ("interpolate, bilinear", resizing("bilinear", 2), FEATURES),
    ("interpolate, bicubic", resizing("bicubic", 2), FEATURES),
    ("interpolate, antialiased", resizing("bilinear", 0.4, antialias=True), [8, 3, 512, 512]),
    ("interpolate, antialiased cubic", resizing("bicubic", 0.4, antialias=True), [8, 3, 512, 512]),
    ("interpolate, nearest 3-D", resizing("nearest", 2), [2, 32, 16, 24, 24]),
    ("interpolate, trilinear", resizing("trilinear", 2), [2, 32, 16, 24, 24]),
    ("grid_sample, images", sampling("bilinear"), [8, 3, 128, 128], [8, 128, 128, 2]),
    ("grid_sample, features", sampling("bilinear"), FEATURES, [8, 32, 32, 2]),
    ("grid_sample, nearest", sampling("nearest"), FEATURES, [8, 32, 32, 2]),
    ("grid_sample, bicubic", sampling("bicubic"), FEATURES, [8, 32, 32, 2]),
    ("grid_sample, 3-D", sampling("bilinear"), [2, 8, 32, 32, 32], [2, 32, 32, 32, 3]),
    ("unfold, 3x3", lambda x: F.unfold(x, 3, padding=1), FEATURES),
    ("unfold, patches", lambda x: F.unfold(x, 16, stride=16), [8, 3, 224, 224]),
    ("fold, 3x3", lambda x: F.fold(x, 32, 3, padding=1), [8, 576, 1024]),
    ("Tensor.unfold, frames", lambda x: x.unfold(1, 400, 160), [16, 48000]),
    ("ctc_loss", ctc, [400, 16, 32], [16, 80]),
    ("glu", F.glu, MATRIX),
    ("cummin, rows", lambda x: x.cummin(1).values, MATRIX),
    ("cummin, columns", lambda x: x.cummin(0).values, MATRIX),
    ("isin, few", lambda x, y: torch.isin(x.long(), y.long()), MATRIX, [8]),
    ("isin, many", lambda x, y: torch.isin(x, y), [51865], [1000]),
    ("searchsorted", lambda x, y: torch.searchsorted(x.cumsum(1), y), [4096, 64], [4096, 128]),
    ("bucketize", lambda x, y: torch.bucketize(x, y.abs().cumsum(0) - 99), MATRIX, [256]),
    ("histc", lambda x: x.detach().histc(100), MATRIX),
    ("weight norm", lambda v, g: torch._weight_norm(v, g), [512, 512, 3], [512, 1, 1]),
    ("solve_triangular", solve, [512, 512], [512, 128]),
    ("solve_triangular, batched", solve, [256, 32, 32], [256, 32, 8]),
    ("cholesky_solve", lambda a, b: b.cholesky_solve(well_posed(a)), [512, 512], [512, 128]),
    ("addmm, scaled", lambda *args: torch.addmm(*args, beta=0.5), [512], [512, 512], [512, 512]),
    ("addmv", torch.addmv, [1024], MATRIX, [1024]),
    ("addbmm", torch.addbmm, [128], [16, 128, 128], [16, 128, 128]),
    ("vdot", torch.vdot, [1 << 20], [1 << 20]),
    ("cross", torch.linalg.cross, [1 << 18, 3], [1 << 18, 3]),
    ("renorm", lambda x: x.renorm(2, 0, 1), MATRIX),
    ("channel_shuffle", lambda x: F.channel_shuffle(x, 4), FEATURES),
    ("rfft", lambda x: torch.view_as_real(torch.fft.rfft(x)), MATRIX),
    ("irfft2", lambda x: torch.fft.irfft2(torch.view_as_complex(x)), [8, 32, 64, 33, 2]),
    ("round, decimals", lambda x: x.round(decimals=2), MATRIX),
    ("polygamma", lambda x: x.polygamma(2), MATRIX),
    *map(each_element, [torch.nansum, torch.logit, torch.exp2, torch.sinc, torch.lgamma, torch.i0]),
    *map(each_element, [torch.special.erfcx, torch.special.log_ndtr, torch.special.entr]),
    *(each_element(f, 2) for f in (F.huber_loss, torch.hypot, torch.logaddexp, torch.fmax)),
    *(each_element(f, 2) for f in (torch.copysign, torch.special.xlog1py)),
]


def measure(function: Callable[..., Tensor], shapes: list[list[int]], train: bool) -> list[float]:
    inputs = [torch.randn(shape).to("xla").requires_grad_(train) for shape in shapes]

    def step() -> list[Tensor]:
        result = function(*(each * 1.5 for each in inputs))
        if not result.requires_grad:
            return [result * 2]
        return [result * 2, *torch.autograd.grad(result, inputs, result, materialize_grads=True)]

    contenders = {
        str(stock): timed(lambda: finish(step()), stock, False) for stock in (False, True)
    }
    ours, stock = medians(contenders, 5).values()
    return [1e3 * ours, 1e3 * stock, stock / ours]


if __name__ == "__main__":
    restart_without_page_faults()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="regular expression for the cases' names")
    only = re.compile(parser.parse_args().only)
    print_header(["Op (ms)", "forward", "stock", "stock / ours", "train", "stock", "stock / ours"])
    for name, function, *shapes in CASES:
        if only.search(name):
            print_row(name, *measure(function, shapes, False), *measure(function, shapes, True))
