"""The operands that a template can ask for, and how a program comes by one that it lacks."""

import dataclasses
import re
from collections.abc import Callable

import torch


@dataclasses.dataclass(frozen=True)
class Operand:
    letter: str  # Of the variables that hold one.
    maker: str  # A template.
    fits: Callable = lambda value, previous: True  # `previous` is the operand before it.


def _is_matrix(tensor, previous):
    return tensor.shape == (4, 4) and tensor.dtype == torch.float32


def _is_trained_by(module, optimizer):
    held = {id(each) for group in optimizer.param_groups for each in group["params"]}
    return held == set(map(id, module.parameters()))


TENSOR = "x$n = data($seed, {4, 4|4, 4|4|2, 4|2, 4, 4}).to(device){||.requires_grad_()}"
_MATRIX = "x$n = data($seed, 4, 4).to(device)"
_LEAF = "x$n = {data($seed, 4, 4).to(device).requires_grad_()|nn.Parameter($tensor.detach())}"
LAYERS = (
    "{nn.Linear(4, 4)|nn.Linear(4, 4)|tied()|nn.LayerNorm(4)"
    "|nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))}"
)
MODULE = f"m$n = seeded({LAYERS}, $seed).to(device)"
# With the default `eps`, a gradient that is only rounding error would take a whole step.
OPTIMIZERS = (
    "torch.optim.{SGD(PARAMETERS, 0.1{|, momentum=0.9}"
    "|{Adam|AdamW|Adagrad}(PARAMETERS, 0.1, eps=0.01}"
    "{||, weight_decay=0.1}{||, foreach=True|, fused=True})"
)
OPTIMIZER = "o$n = " + OPTIMIZERS.replace("PARAMETERS", "$module.parameters()")

OPERANDS = {
    "tensor": Operand("x", TENSOR),
    "real": Operand("x", TENSOR, lambda tensor, previous: tensor.dtype == torch.float32),
    "plain": Operand("x", TENSOR, lambda tensor, previous: type(tensor) is torch.Tensor),
    "like": Operand("x", TENSOR, lambda tensor, previous: tensor.shape == previous.shape),
    "base": Operand(
        "x",
        _MATRIX,
        lambda tensor, previous: (
            tensor._base is None and _is_matrix(tensor, previous) and tensor.is_contiguous()
        ),
    ),
    "matrix": Operand("x", _MATRIX, _is_matrix),
    "vector": Operand(
        "x",
        "x$n = data($seed, 4).to(device)",
        lambda tensor, previous: tensor.shape == (4,) and tensor.dtype == torch.float32,
    ),
    "image": Operand(
        "x", "x$n = data($seed, 2, 2, 2, 4).to(device)", lambda tensor, previous: tensor.dim() == 4
    ),
    "ids": Operand(
        "x", "x$n = ids($seed).to(device)", lambda tensor, previous: tensor.dtype == torch.int64
    ),
    "bytes": Operand(
        "x",
        "x$n = ids($seed, 256).byte().to(device)",
        lambda tensor, previous: tensor.dtype == torch.uint8,
    ),
    "tracked": Operand("x", _LEAF, lambda tensor, previous: tensor.requires_grad),
    "leaf": Operand("x", _LEAF, lambda tensor, previous: tensor.requires_grad and tensor.is_leaf),
    "host": Operand("h", "h$n = data($seed, {4, 4|4}){||.requires_grad_()}"),
    "module": Operand("m", MODULE),
    "optimizer": Operand("o", OPTIMIZER),
    "trained": Operand("m", OPTIMIZER, _is_trained_by),
    "function": Operand("f", "f$n = compiled(lambda a, b: (a * b).sin())"),
}


def _fits(operand, value, previous):
    try:
        return operand.fits(value, previous)
    except RuntimeError:  # Autograd answers nothing about a result of split() after a write.
        return False


def candidates(operand, names, previous):
    """Returns the values that fit by their expressions, oldest first."""
    found = {}
    for name, value in names.items():
        if re.fullmatch(rf"{operand.letter}\d+", name):
            found[name] = value
        elif operand.letter == "x" and re.fullmatch(r"m\d+", name):
            layer, path = (value[0], "[0]") if hasattr(value, "__getitem__") else (value, "")
            found[f"{name}{path}.weight"] = layer.weight
    return {name: value for name, value in found.items() if _fits(operand, value, previous)}
