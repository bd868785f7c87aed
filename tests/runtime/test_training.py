"""Tiny real models train beside CPU, and agree in loss, weights and buffers."""

import contextlib
import copy

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import transformers
from torch import nn
from torchvision.models.segmentation.deeplabv3 import DeepLabHead, DeepLabV3

SIZES = {
    "vocab_size": 64,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
    "use_cache": False,
    "initializer_range": 0.2,
}


def language_loss(model, tokens):
    return model(tokens, labels=tokens).loss


def llama():
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES))
    return model, language_loss, lambda: [torch.randint(64, (2, 8))]


def checkpointed_llama(reentrant):
    model, *rest = llama()
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    return model, *rest


def mixtral():
    config = transformers.MixtralConfig(**SIZES, num_local_experts=4)
    return transformers.MixtralForCausalLM(config), *llama()[1:]


class Backbone(nn.Sequential):
    def forward(self, x):
        return {"out": super().forward(x)}


def deeplab():
    stem = [nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = DeepLabHead(4, 3, atrous_rates=(2,))
    head[0].project[3].p = 0.0  # Two devices never draw alike.

    def loss(model, images, labels):
        return F.cross_entropy(model(images)["out"], labels)

    def batch():
        return torch.randn(4, 3, 33, 33) + torch.randn(4, 3, 1, 1), torch.randint(3, (4, 33, 33))

    return DeepLabV3(Backbone(*stem), head), loss, batch


def packed_lstm():
    parts = [nn.Embedding(20, 4), nn.LSTM(4, 5, bidirectional=True), nn.Linear(10, 20)]

    def loss(model, tokens):
        embed, lstm, head = model
        packed = nn.utils.rnn.pack_padded_sequence(embed(tokens), [2, 5, 3], enforce_sorted=False)
        states = nn.utils.rnn.pad_packed_sequence(lstm(packed)[0])[0]
        return F.cross_entropy(head(states).flatten(0, 1), tokens.flatten())

    return nn.ModuleList(parts), loss, lambda: [torch.randint(20, (5, 3))]


def speech_head():
    conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 10, 3, padding=1))

    def loss(model, frames, labels):
        return F.ctc_loss(model(frames).permute(2, 0, 1).log_softmax(2), labels, [9, 7], [3, 2])

    model = nn.Sequential(conv, nn.GLU(1))
    return model, loss, lambda: [torch.randn(2, 3, 9), torch.randint(1, 5, (2, 3))]


def spatial_transformer():
    def loss(model, images):
        theta = model(images).view(-1, 2, 3) / 9 + torch.eye(2, 3, device=images.device)
        grid = F.affine_grid(theta, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, align_corners=False).square().mean()

    return nn.Sequential(nn.Flatten(), nn.Linear(50, 6)), loss, lambda: [torch.randn(2, 2, 5, 5)]


def dinov2():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 4}
    model = transformers.Dinov2ForImageClassification(
        transformers.Dinov2Config(**sizes, image_size=20)
    )

    def loss(model, images, labels):
        return F.cross_entropy(model(images).logits, labels)

    return model, loss, lambda: [torch.randn(2, 3, 12, 12), torch.randint(2, (2,))]


def train(model, loss_of, batches, device, autocast, is_one_graph):
    model = copy.deepcopy(model).to(device).train()
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.5)
    losses = []

    def step(batch):
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16) if autocast else contextlib.nullcontext():
            loss = loss_of(model, *(tensor.to(device) for tensor in batch))
        loss.backward()
        optimizer.step()
        return loss

    for batch in batches:
        loss = torch_xla.compile(step, full_graph=is_one_graph)(batch)
        losses.append(loss.detach().float().cpu())
    return losses, {name: tensor.cpu() for name, tensor in model.state_dict().items()}


@pytest.mark.parametrize(
    ("make", "autocast"),
    [
        pytest.param(llama, False, id="llama"),
        pytest.param(llama, True, id="llama with autocast"),
        pytest.param(
            lambda: checkpointed_llama(True), False, id="llama with reentrant checkpoints"
        ),
        pytest.param(lambda: checkpointed_llama(False), True, id="llama with both"),
        pytest.param(mixtral, False, id="mixtral"),
        pytest.param(deeplab, False, id="deeplab"),
        pytest.param(dinov2, False, id="dinov2"),
        pytest.param(speech_head, False, id="speech head"),
        pytest.param(spatial_transformer, False, id="spatial transformer"),
        pytest.param(packed_lstm, False, id="packed lstm"),
    ],
)
def test_ten_steps_agree_with_cpu(make, autocast):
    model, loss_of, draw_batch = make()
    batches = [draw_batch() for _ in range(10)]
    options = autocast, make in (deeplab, dinov2, speech_head, spatial_transformer)
    ours, cpus = (train(model, loss_of, batches, device, *options) for device in ("xla", "cpu"))
    tolerance = 1e-2 if autocast else 2e-4
    torch.testing.assert_close(ours, cpus, rtol=tolerance, atol=tolerance)
