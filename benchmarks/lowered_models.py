"""Models whose steps fall back to the CPU on stock. Their weights are random."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision
import transformers
from models import Step, training_step
from torch import Tensor, nn
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.segmentation.deeplabv3 import DeepLabHead, DeepLabV3


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (3, 16, 32, 64), classes: int = 8) -> None:
        super().__init__()

        def stage(source: int, target: int) -> nn.Module:
            conv = nn.Conv2d(source, target, 3, padding=1, padding_mode="replicate")
            return nn.Sequential(conv, nn.BatchNorm2d(target), nn.ReLU())

        self.down = nn.ModuleList(map(stage, widths, widths[1:]))
        pairs = zip(widths[:1:-1], widths[-2:0:-1], strict=True)
        self.up = nn.ModuleList(stage(deep + skip, skip) for deep, skip in pairs)
        self.head = nn.Conv2d(widths[1], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down[:-1]:
            skips.append(stage(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for stage in self.up:
            x = F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
            x = stage(torch.cat([x, skips.pop()], 1))
        return self.head(x)


class SpeechHead(nn.Module):
    """Gated convolutions with weight norm, from 80 filter banks to 32 letters."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()

        def gated(source: int, stride: int) -> nn.Module:
            conv = nn.Conv1d(source, 2 * width, 5, stride, 2)
            return nn.Sequential(nn.utils.parametrizations.weight_norm(conv), nn.GLU(1))

        self.layers = nn.Sequential(gated(80, 2), gated(width, 1), nn.Conv1d(width, 32, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).permute(2, 0, 1).log_softmax(2)


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def network(outputs: int) -> nn.Module:
            first, second = nn.Conv2d(3, 8, 5), nn.Conv2d(8, 16, 5)
            features = first, nn.MaxPool2d(2), nn.ReLU(), second, nn.MaxPool2d(2), nn.ReLU()
            return nn.Sequential(*features, nn.Flatten(), nn.Linear(16 * 13 * 13, outputs))

        self.locate, self.classify = network(6), network(10)

    def forward(self, x: Tensor) -> Tensor:
        theta = self.locate(x).view(-1, 2, 3) / 10 + torch.eye(2, 3, device=x.device)
        grid = F.affine_grid(theta, list(x.shape), align_corners=False)
        return self.classify(F.grid_sample(x, grid, align_corners=False))


def unet_step() -> Step:
    return training_step(UNet(), torch.randn(4, 3, 128, 128), torch.randint(8, (4, 128, 128)))


def deeplab_step() -> Step:
    """torchvision's DeepLabV3, on the first two stages of a ResNet-18."""
    backbone = IntermediateLayerGetter(torchvision.models.resnet18(), {"layer2": "out"})
    model = DeepLabV3(backbone, DeepLabHead(128, 8, atrous_rates=(2, 4, 6)))
    images, labels = torch.randn(2, 3, 128, 128), torch.randint(8, (2, 128, 128))
    return training_step(model, images, labels, lambda y, to: F.cross_entropy(y["out"], to))


def dinov2_step() -> Step:
    """The small model's width and grid of positions, with four of its twelve layers."""
    config = transformers.Dinov2Config(
        hidden_size=384, num_hidden_layers=4, num_attention_heads=6, image_size=518, num_labels=10
    )
    model = transformers.Dinov2ForImageClassification(config)
    images, labels = torch.randn(2, 3, 224, 224), torch.randint(10, (2,))
    return training_step(model, images, labels, lambda y, to: F.cross_entropy(y.logits, to))


def speech_step() -> Step:
    def loss(log_probs: Tensor, labels: Tensor) -> Tensor:
        return F.ctc_loss(log_probs, labels, [200] * 8, [40] * 8)

    return training_step(SpeechHead(), torch.randn(8, 80, 400), torch.randint(1, 32, (8, 40)), loss)


def spatial_transformer_step() -> Step:
    return training_step(SpatialTransformer(), torch.randn(32, 3, 64, 64), torch.randint(10, (32,)))


STEPS: dict[str, Callable[[], Step]] = {
    "UNet": unet_step,
    "DeepLabV3": deeplab_step,
    "DINOv2": dinov2_step,
    "CTC speech head": speech_step,
    "Spatial transformer": spatial_transformer_step,
}
