"""The models whose training steps are timed."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import nn

Step = Callable[[], list[torch.Tensor]]


def training_step(
    model: nn.Module,
    x: torch.Tensor,
    labels: torch.Tensor,
    loss: Callable[[Any, torch.Tensor], torch.Tensor] = F.cross_entropy,
    fused: bool | None = None,
) -> Step:
    """Returns a function that traces one step, with its optimizer and its schedule."""
    model, x, labels = model.to("xla"), x.to("xla"), labels.to("xla")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=fused)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10_000)

    def step() -> list[torch.Tensor]:
        optimizer.zero_grad()
        loss(model(x), labels).backward()
        optimizer.step()
        schedule.step()
        return list(model.parameters())

    return step


def transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4)
    return nn.Sequential(nn.Embedding(4000, 256), encoder, nn.Linear(256, 4000), nn.Flatten(0, 1))


def transformer_step(batch: int = 8, length: int = 128, fused: bool | None = None) -> Step:
    tokens = torch.randint(4000, (batch, length))
    return training_step(transformer(), tokens, tokens.flatten(), fused=fused)


def lengthening_step() -> Callable[[], None]:
    """Returns a function that traces the forward and backward of one more token at each call."""
    model, lengths = transformer().to("xla"), itertools.count(8)

    def step() -> None:
        tokens = torch.randint(4000, (2, next(lengths))).to("xla")
        F.cross_entropy(model(tokens), tokens.flatten()).backward()
        model.zero_grad()

    return step


class SegNet(nn.Module):
    """An encoder that pools with indices, and a decoder that unpools with them."""

    def __init__(self, widths: tuple[int, ...] = (3, 16, 32, 64), classes: int = 8) -> None:
        super().__init__()

        def stage(source: int, target: int) -> nn.Module:
            conv = nn.Conv2d(source, target, 3, padding=1)
            return nn.Sequential(conv, nn.BatchNorm2d(target), nn.ReLU())

        self.down = nn.ModuleList(map(stage, widths, widths[1:]))
        self.up = nn.ModuleList(map(stage, widths[:0:-1], [*widths[-2:0:-1], classes]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        saved = []
        for stage in self.down:
            x, indices = F.max_pool2d(stage(x), 2, return_indices=True)
            saved.append(indices)
        for stage in self.up:
            x = stage(F.max_unpool2d(x, saved.pop(), 2))
        return x


def resnet_step() -> Step:
    images, labels = torch.randn(8, 3, 64, 64), torch.randint(10, (8,))
    return training_step(torchvision.models.resnet18(num_classes=10), images, labels)


def segnet_step() -> Step:
    return training_step(SegNet(), torch.randn(8, 3, 128, 128), torch.randint(8, (8, 128, 128)))
