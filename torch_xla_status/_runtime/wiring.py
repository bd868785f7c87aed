"""Stock's graph hash leaves out which node feeds which, so two graphs can share one program."""

import functools

import torch
from torch import Tensor
from torch_xla.core import xla_builder as xb

from . import xlac


@functools.lru_cache(maxsize=1024)
def _identity(name: str, type: str, sizes: tuple[int, ...]) -> xlac.Computation:
    return xb.create_computation(name, lambda x: x, [xb.mkshape(type, sizes)])


def through(op: str, tensor: Tensor, name: str = "identity") -> Tensor:
    shape = xlac.xla_shape(tensor, "")
    return xlac.user_computation(op, [tensor], _identity(name, shape["type"], shape["sizes"]))[0]


def marker_of(digest: str, device: torch.device) -> Tensor:
    """Returns a tensor that puts `digest` in the hash of the graph that computes it."""
    return through("xla::wiring", torch.zeros((), device=device), f"wiring_{digest}")
