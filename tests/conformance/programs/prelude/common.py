"""What is the same on every side, and the tools as a side without the extension has them."""

import contextlib
import copy
import io
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from .custom_ops import delay, double_the_end, new_delay
from .interrupts import ctrl_c, press_at
from .loaders import Progress, loader, until_error


def data(seed, *shape):
    """Has a generator of its own, so that deleting one statement changes no other's values."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), device="cpu")


def ids(seed, below=4):
    return torch.randint(below, (4,), generator=torch.Generator().manual_seed(seed), device="cpu")


@torch.no_grad()
def seeded(module, seed):
    for number, parameter in enumerate(module.parameters()):
        parameter.copy_(data(seed + number, *parameter.shape) / 2)
    return module


def tied():
    module = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    module[2].weight = module[0].weight
    return module


def train(optimizer, module, batch):
    optimizer.zero_grad()
    module(batch.detach()).sin().mean().backward()
    optimizer.step()


def statistics_under_autocast(batch):
    mean = batch.new_zeros(4)
    with torch.autocast(batch.device.type, torch.bfloat16):
        F.batch_norm(batch, mean, batch.new_ones(4), training=True)
    return mean


def saved(value, save=torch.save):
    file = io.BytesIO()
    save(value, file)
    return io.BytesIO(file.getvalue())


def through_safetensors(tensors):
    return safetensors.torch.load(safetensors.torch.save(tensors))


def close(one, other):
    return torch.allclose(one.cpu(), other.cpu(), atol=1e-4)


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@contextlib.contextmanager
def next_host_draw():
    """Gives a list, and ends by adding the next random number of the host to it."""
    torch.default_generator.manual_seed(0)
    yield (draws := [])
    draws.append(torch.rand((), device="cpu").item())


def _no_tool(**options):
    return contextlib.nullcontext()


def _skipped(work, *held):
    """The work must leave no trace where it does run."""


checked = compare = disabled = explain = profile = _no_tool
dry_run = failed_check = failed_step = _skipped


def finish():
    """Follows a program's last statement."""
