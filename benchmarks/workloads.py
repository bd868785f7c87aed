"""The roll and pooling workloads, in PyTorch and, where it has the op, in JAX."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

THIN = 8


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    torch_op: Callable[[torch.Tensor], Any]
    jax_op: Callable[[Any], Any] | None = None
    train: bool = False
    in_a_network: bool = False

    @property
    def operand_shapes(self) -> list[tuple[int, ...]]:
        """In a network: a thin input, and the weights of a pointwise convolution on each side."""
        if not self.in_a_network:
            return [self.shape]
        batch, channels, *size = self.shape
        ones = [1] * len(size)
        return [(batch, THIN, *size), (channels, THIN, *ones), (THIN, channels, *ones)]

    def function(self, op: Callable[[Any], Any], conv: Any, relu: Any) -> Callable[..., Any]:
        if not self.in_a_network:
            return op
        return lambda x, first, last: conv(op(relu(conv(x, first))), last)

    def step(self, device: str, batch_factor: int = 1) -> Callable[[], list[torch.Tensor]]:
        """Returns a function that runs the op, and its backward with its output as gradient."""
        (batch, *rest), *weights = self.operand_shapes
        shapes = [(batch * batch_factor, *rest), *weights]
        inputs = [torch.randn(shape).to(device).requires_grad_(self.train) for shape in shapes]
        function = self.function(self.torch_op, getattr(F, f"conv{len(rest) - 1}d"), F.relu)
        if not self.train:
            return lambda: list(y) if isinstance(y := function(*inputs), tuple) else [y]
        return lambda: [y := function(*inputs), *torch.autograd.grad(y, inputs, y)]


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


def adaptive(kind: str, shape: tuple[int, ...], size: int) -> Workload:
    op = f"adaptive_{kind}_pool{len(shape) - 2}d"
    name = f"{op} {list(shape)} to {size}, train"
    return Workload(name, shape, lambda x: getattr(F, op)(x, size), train=True)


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
    adaptive("avg", (32, 512, 10, 10), 7),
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
    adaptive("avg", (8, 128, 60, 60), 7),
    adaptive("max", (8, 128, 60, 60), 7),
]

IN_A_NETWORK = [
    dataclasses.replace(workload, in_a_network=True)
    for workload in (*MAIN, *OTHER_WINDOWS)
    if workload.train
]
