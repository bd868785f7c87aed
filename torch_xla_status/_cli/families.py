"""The families of ops that we produce or correct, as `doctor --ops` tries them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

Trial = Callable[[Tensor], Any]

SMALL, LARGE = (2, 4, 9, 9), (8, 64, 56, 56)


class Workload(NamedTuple):
    ops: str  # As TORCH_XLA_STATUS_SKIP names them.
    run: Trial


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


# Each takes f32 of the SMALL shape, and is compared with CPU. So are the gradients of its results.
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
    "dropout": lambda x: (F.dropout(x.bfloat16(), 0.1), torch.native_dropout(x, 0.1, False)),
}


# Each takes the LARGE shape, and is timed with its backward. Stock must survive it.
WORKLOADS = {
    "roll": Workload("roll", lambda x: x.roll((-3, -3), (2, 3))),
    "average pooling": Workload(
        "avg_pool2d avg_pool3d",
        lambda x: (F.avg_pool2d(x.bfloat16(), 3, 2, 1), F.avg_pool2d(x, 3, 2, ceil_mode=True)),
    ),
    "max pooling": Workload("max_pool2d max_pool3d", lambda x: F.max_pool2d(x, 3, 2, 1)),
    "adaptive pooling": Workload(
        "adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d",
        lambda x: (F.adaptive_avg_pool2d(x, 6), F.adaptive_max_pool2d(x, 7)),
    ),
    "unpooling": Workload("max_unpool2d max_unpool3d", lambda x: _unpool(x, 2)),
    "interpolation": Workload(
        "upsample_bilinear2d upsample_nearest2d",
        lambda x: F.interpolate(x, scale_factor=1.7, mode="bilinear"),
    ),
    "resampling": Workload(
        "upsample_bicubic2d upsample_bicubic2d_aa grid_sample im2col col2im",
        lambda x: (
            F.interpolate(x, 80, mode="bicubic"),
            F.grid_sample(x, x[:, :32, :, :2].detach() / 2, align_corners=False),
            F.unfold(x, 3, stride=2),
        ),
    ),
    "sequences": Workload(
        "ctc_loss cummin searchsorted",
        lambda x: (
            _ctc_loss(x[0].log_softmax(2)),
            x.detach().cummin(2),
            torch.searchsorted(x.detach(), x.detach() * 2),
        ),
    ),
    "activations": Workload(
        "elu selu celu hardtanh hardswish hardsigmoid log_sigmoid gelu",
        lambda x: (F.elu(x), F.hardswish(x), F.gelu(x)),
    ),
    "normalization": Workload(
        "batch_norm layer_norm", lambda x: (_batch_norm(x, True), F.layer_norm(x, x.shape[2:]))
    ),
    "extremes and NaN": Workload(
        "amax amin max min argmax argmin", lambda x: (x.amax(1), x.max(3), x.flatten(1).argmax(1))
    ),
    "clamps and NaN": Workload(
        "relu threshold clamp maximum minimum", lambda x: (x.relu(), x.clamp(0, 6), x.maximum(-x))
    ),
    "sorting": Workload(
        "sort topk kthvalue cummax",
        lambda x: (x[0].detach().flatten(1).sort(stable=True), x[0, ..., :16].detach().cummax(2)),
    ),
    "integer division": Workload("floor_divide div remainder", lambda x: _integers(x) // 151936),
    "arithmetic": Workload(
        "floor_divide lerp log2 logit", lambda x: (x.detach() // 0.1, x.abs().log2())
    ),
    "ranges": Workload(
        "arange linspace", lambda x: x * torch.linspace(0, 1, x.shape[3], device=x.device)
    ),
    "reductions": Workload(
        "sum mean std linalg.vector_norm logsumexp cumsum",
        lambda x: (x.bfloat16().mean((2, 3)), x.logsumexp(1), (x > 0).int().cumsum(3)),
    ),
    "indexing": Workload(
        "index_select masked_scatter diagonal",
        lambda x: (x[0].detach().masked_scatter(x[0] > 0, x[1].detach()), x.diagonal(0, 2, 3)),
    ),
    "losses": Workload("mse_loss nll_loss", lambda x: F.mse_loss(x.half(), x.half().detach() * 2)),
    "linear algebra": Workload(
        "logdet inverse linalg.inv_ex linalg.svd",
        lambda x: (x[0] + 9 * torch.eye(x.shape[3], device=x.device)).inverse(),
    ),
    "convolution": Workload(
        "convolution", lambda x: F.conv2d(x.bfloat16(), x[:, :, :3, :3].bfloat16())
    ),
    "dropout": Workload("bernoulli dropout", lambda x: F.dropout(x.bfloat16(), 0.1)),
}
