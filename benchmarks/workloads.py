"""The roll and pooling workloads, in PyTorch and, where it has the op, in JAX."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    torch_op: Callable[[torch.Tensor], Any]
    jax_op: Callable[[Any], Any] | None = None
    train: bool = False

    def step(self, device: str, batch_factor: int = 1) -> Callable[[], list[torch.Tensor]]:
        """Returns a function that runs the op, and its backward on a dense gradient."""
        shape = (self.shape[0] * batch_factor, *self.shape[1:])
        x = torch.randn(shape).to(device).requires_grad_(self.train)
        if not self.train:
            return lambda: list(y) if isinstance(y := self.torch_op(x), tuple) else [y]
        pooled = self.torch_op(torch.zeros(1, *shape[1:])).shape[1:]
        grad = torch.randn(shape[0], *pooled).to(device)
        return lambda: [y := self.torch_op(x), *torch.autograd.grad(y, x, grad)]


def pool(kind: str, shape: tuple[int, ...], k: int, s: int, p: int, train: bool) -> Workload:
    rank = len(shape) - 2

    def jax_op(x: Any) -> Any:
        from jax import lax

        window = (1, 1, *[k] * rank), (1, 1, *[s] * rank), [(0, 0)] * 2 + [(p, p)] * rank
        if kind == "max":
            return lax.reduce_window(x, -float("inf"), lax.max, *window)
        return lax.reduce_window(x, 0.0, lax.add, *window) / k**rank

    op = f"{kind}_pool{rank}d"
    name = f"{op} {list(shape)} k{k} s{s} p{p}" + ", train" * train
    return Workload(name, shape, lambda x: getattr(F, op)(x, k, s, p), jax_op, train)


def jax_roll(x: Any) -> Any:
    import jax.numpy as jnp

    return jnp.roll(x, (-3, -3), (1, 2))


IMAGES, CLIPS = (8, 64, 112, 112), (4, 64, 16, 56, 56)

MAIN = [
    Workload(
        "roll [32, 56, 56, 96]", (32, 56, 56, 96), lambda x: x.roll((-3, -3), (1, 2)), jax_roll
    ),
    pool("max", IMAGES, 3, 2, 1, train=False),
    Workload(
        "max_pool2d k3 s2 p1 with indices",
        IMAGES,
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
    ),
    pool("max", IMAGES, 3, 2, 1, train=True),
    pool("max", IMAGES, 2, 2, 0, train=True),
    Workload(
        "max_pool2d k2, max_unpool2d, train",
        IMAGES,
        lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
        train=True,
    ),
    pool("max", CLIPS, 2, 2, 0, train=True),
    pool("avg", CLIPS, 2, 2, 0, train=True),
    pool("avg", (8, 192, 35, 35), 3, 1, 1, train=True),
    Workload(
        "adaptive_avg_pool2d [32, 512, 10, 10] to 7, train",
        (32, 512, 10, 10),
        lambda x: F.adaptive_avg_pool2d(x, 7),
        train=True,
    ),
]

OTHER_WINDOWS = [
    pool("max", (8, 64, 56, 56), 3, 1, 1, train=True),
    pool("max", (8, 64, 111, 111), 3, 2, 0, train=True),
    pool("max", (16, 64, 4001), 4, 4, 0, train=True),
    pool("max", (2, 32, 16, 56, 56), 3, 2, 1, train=True),
    pool("max", (8, 128, 20, 20), 13, 1, 6, train=False),
    pool("max", (8, 128, 20, 20), 13, 1, 6, train=True),
    pool("avg", (8, 128, 20, 20), 13, 1, 6, train=True),
    pool("avg", (8, 64, 111, 111), 3, 2, 1, train=True),
]
