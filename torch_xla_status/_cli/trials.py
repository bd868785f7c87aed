"""`doctor --ops`: tries the ops that we produce or correct, on the device at hand."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._debug.comparing.comparer import compare
from .progress import Progress

Trial = Callable[[Tensor], Any]


def _spoilt(x: Tensor) -> Tensor:
    return x.detach().masked_fill(x > 1.5, math.nan).masked_fill(x < -1.5, -math.inf)


def _integers(x: Tensor) -> Tensor:
    return (x.detach() * 1000).int().long() * 2**18 + 1


def _ctc_loss(log_probs: Tensor) -> Tensor:
    steps, batch, _ = log_probs.shape
    targets = torch.ones(batch, 2, dtype=torch.int64, device=log_probs.device)
    return F.ctc_loss(log_probs, targets, torch.full([batch], steps), torch.full([batch], 2))


def _unpool(x: Tensor, rank: int) -> Tensor:
    pooled = getattr(F, f"max_pool{rank}d")(x, 2, return_indices=True)
    return getattr(F, f"max_unpool{rank}d")(*pooled, 2)


def _batch_norm(x: Tensor, training: bool) -> Tensor:
    mean, variance, weight, bias = [torch.ones(x.shape[1], device=x.device) for _ in range(4)]
    return F.batch_norm(x + 100, mean, variance, weight, bias, training)


def _square(x: Tensor) -> Tensor:
    return x[0, :, :4, :4] + 5 * torch.eye(4, device=x.device)


# Each takes f32[2,4,9,9]. The gradients of its results are tried too.
TRIALS: dict[str, Trial] = {
    "roll": lambda x: (x.roll(2), x.roll((1, -3), (2, 3))),
    "average pooling": lambda x: (
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool2d(x.bfloat16(), 5),
        F.avg_pool3d(x, 2, divisor_override=3),
    ),
    "max pooling": lambda x: (
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x, 2, dilation=2, return_indices=True),
        F.max_pool3d(x, 2, return_indices=True),
    ),
    "adaptive pooling": lambda x: (
        F.adaptive_avg_pool2d(x, 4),
        F.adaptive_avg_pool3d(x, 2),
        F.adaptive_max_pool2d(x, 4),
        F.adaptive_max_pool3d(x, 2),
    ),
    "unpooling": lambda x: (_unpool(x, 2), _unpool(x, 3)),
    "interpolation": lambda x: (
        F.interpolate(x, 33, mode="bilinear"),
        F.interpolate(x, scale_factor=1.7, mode="bilinear"),
        F.interpolate(x, scale_factor=0.6),
    ),
    "resampling": lambda x: (
        F.interpolate(x, 4, mode="bicubic", antialias=True),
        F.grid_sample(x, x[..., :2] / 2, align_corners=False),
        F.fold(F.unfold(x, 3), 9, 3),
    ),
    "sequences": lambda x: (
        _ctc_loss(x[0].log_softmax(2)),
        x.cummin(2).values,
        torch.searchsorted(x.detach().sort().values, x.detach() * 2),
    ),
    "activations": lambda x: [
        f(x * 3)
        for f in (F.elu, F.selu, F.celu, F.relu6, F.hardswish, F.hardsigmoid, F.logsigmoid, F.gelu)
    ],
    "normalization": lambda x: (_batch_norm(x, True), _batch_norm(x, False), F.layer_norm(x, [9])),
    "extremes and NaN": lambda x: [
        f(_spoilt(x)[0], dim) for f in (torch.amax, torch.min, torch.argmax) for dim in (0, 2)
    ],
    "clamps and NaN": lambda x: (_spoilt(x).relu(), _spoilt(x).clamp(0), _spoilt(x).maximum(-x)),
    "sorting": lambda x: (_spoilt(x).sort(), x.topk(3), x.kthvalue(2), x.cummax(2)),
    "integer division": lambda x: (_integers(x) // 151936, _integers(x) % 7, _integers(x) >> 3),
    "arithmetic": lambda x: (x.detach() // 0.1, x.lerp(x * 2, 0.7), x.abs().log2(), x.logit(0.1)),
    "ranges": lambda x: (
        torch.arange(0, 1, 0.1, device=x.device),
        torch.linspace(0.1, 0.7, 50, device=x.device),
    ),
    "reductions": lambda x: (x.bfloat16().sum(), x.half().std(), x.norm(math.inf), x.logsumexp(1)),
    "indexing": lambda x: (
        x.index_select(1, x[0, :, 0, 0].sort().indices),
        x.masked_scatter(x[0] > 0, x * 2),
        x.diagonal(0, 0, 2),
    ),
    "losses": lambda x: (
        F.mse_loss(x.half(), x.half() * 0),
        F.nll_loss(x[0, 0, 0], x.argmax() % 9),
    ),
    "linear algebra": lambda x: (_square(x).logdet(), _square(x).inverse(), _square(x).svd().S),
    "convolution": lambda x: F.conv2d(x.bfloat16(), x[:, :, :3, :3].bfloat16()),
}


def _try(trial: Trial) -> str:
    values = torch.randn(2, 4, 9, 9, generator=torch.Generator().manual_seed(0))
    with warnings.catch_warnings(), compare() as report:
        # torch_xla's `inverse` and `svd` make PyTorch doubt the gradients that are checked here.
        warnings.filterwarnings("ignore", ".*an autograd kernel was not registered")
        results = torch.utils._pytree.tree_leaves(trial(values.to("xla").requires_grad_()))
        for result in results:
            if result.requires_grad:
                result.backward(result.detach().cos(), retain_graph=True)
    differences = (f"{d.op}: {d.what} is off by {d.error:.2g}" for d in report.differences)
    return "; ".join(differences)


def try_ops() -> bool:
    """Prints a line for each trial, and returns whether all agree with CPU."""
    progress, faults = Progress(), 0
    for number, (name, trial) in enumerate(TRIALS.items(), 1):
        progress.show(f"trying {name}, {number} of {len(TRIALS)}")
        try:
            fault = _try(trial)
        except RuntimeError as error:
            fault = f"{type(error).__name__}: {error}"
        if fault:
            faults += 1
        print(f"{name}: {f'FAILED: {fault}' if fault else 'matches CPU'}", flush=True)
    return faults == 0
