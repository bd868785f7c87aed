"""Whole training steps, which are traced and never run."""

import torch
import torch.nn.functional as F
import torchvision
from torch import nn


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(4096, 128), nn.Embedding(513, 128)
        layer = nn.TransformerEncoderLayer(128, 4, 512, activation="gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(128, 4096)

    def forward(self, ids):
        x = self.tokens(ids) + self.positions((ids > 0).cumsum(1))
        logits = self.head(self.layers(x))
        return F.cross_entropy(logits.flatten(0, 1), ids.roll(-1, 1).flatten())


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.up = (
            nn.Sequential(nn.Conv2d(given, 32, 3, padding=1), nn.GroupNorm(8, 32), nn.SiLU())
            for given in (3, 32, 64)
        )

    def forward(self, images):
        skip = self.down(images)
        x = self.middle(F.max_pool2d(skip, 2))
        x = F.interpolate(x, scale_factor=2.0, mode="bilinear")
        return F.mse_loss(self.up(torch.cat([x, skip], 1)), skip.detach())


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torchvision.models.resnet18(num_classes=10)

    def forward(self, images):
        return F.cross_entropy(self.body(images), images.new_zeros(len(images), dtype=torch.long))


BATCHES = {
    Transformer: torch.ones(8, 512, dtype=torch.long),
    UNet: torch.ones(8, 3, 128, 128),
    ResNet: torch.ones(8, 3, 224, 224),
}


def step(model_type, dtype):
    """Returns the loss, the new weights, and the operands and the result of each module."""
    model, batch = model_type().to("xla", dtype), BATCHES[model_type]
    activations = []
    for module in model.modules():
        module.register_forward_hook(lambda _, *tensors: activations.append(tensors))
    loss = model(batch.to("xla", dtype if batch.is_floating_point() else None))
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    torch.optim.AdamW(model.parameters()).step()
    return loss, list(model.parameters()), activations


def update(optimizer_type):
    weight = torch.ones(512, 512).to("xla").requires_grad_()
    weight.grad = torch.ones_like(weight)
    optimizer_type([weight], lr=0.1, fused=True).step()
    return weight
