"""Optimizers' fused steps, and the scale of a loss."""

import math
from typing import Any

import torch
from torch import Tensor

from .._lowerings import optimizers
from .._xla.emit import xla_type
from .._xla.tensor_info import is_plain_xla_tensor
from ._core import Layer, Op, aten, overloads, record
from ._core.op import overwrite

Done = tuple[()] | None


def _step(op: Op, lists: dict[str, list[Tensor]], numbers: dict[str, float], **rule: Any) -> Done:
    """`lists` has the optimizer's own tensors, one for each parameter or none."""
    given = op.arguments
    params, lr = given["input"], given["lr"]
    if not all(map(is_plain_xla_tensor, params[:1])):
        return None  # A tracer's tensors cannot join a computation.
    lists = {name: each for name, each in lists.items() if each}
    # XLA_USE_BF16 holds a step in bf16, where it stops at 256, unless it is a computation's f32.
    is_narrow = xla_type(torch.float32) != "f32"
    if is_narrow and xla_type(torch.float64) == "f32":  # XLA_DOWNCAST_BF16 calls an f32 a double.
        for step in lists.get("step", ()):
            step.data = step.double()
    written = ["param", *(name for name in lists if name != "step" or is_narrow)]
    written += [] if given["grad_scale"] is None else ["grad"]
    lists |= {"param": params, "grad": given["grads"]}
    shared = {name: given[name] for name in ("grad_scale", "found_inf") if given[name] is not None}
    if isinstance(lr, Tensor) and not lr.is_cpu:
        shared["lr"] = lr
    else:
        numbers["lr"] = float(lr)
    if given["weight_decay"]:
        numbers["weight_decay"] = given["weight_decay"]
    device, wide = params[0].device, torch.promote_types(params[0].dtype, torch.float32)
    vector = torch.tensor(list(numbers.values()), dtype=wide, device="cpu").to(device)
    for tensors in zip(*lists.values(), strict=True):
        named = dict(zip(lists, tensors, strict=True)) | shared
        for tensor in named.values():
            if torch._is_functional_tensor(tensor):
                torch._sync(tensor)  # It may have been written to through a view.
        values = op.emit_all(
            optimizers.fused_step,
            [vector, *(tensor.to(device) for tensor in named.values())],
            [named[name].dtype for name in written],
            number_names=tuple(numbers),
            names=tuple(named),
            written=tuple(written),
            maximize=given["maximize"],
            **rule,
        )
        for name, value in zip(written, values, strict=True):
            named[name].copy_(value)
    return ()


def adam(
    op: Op,
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    max_exp_avg_sqs: list[Tensor],
    state_steps: list[Tensor],
    beta1: float,
    beta2: float,
    eps: float,
) -> Done:
    """One computation for each parameter."""
    lists = {"exp_avg": exp_avgs, "exp_avg_sq": exp_avg_sqs, "max_exp_avg_sq": max_exp_avg_sqs}
    log1, log2 = (math.log(beta) if beta else -math.inf for beta in (beta1, beta2))
    numbers = dict(rest1=1 - beta1, beta2=beta2, rest2=1 - beta2, log1=log1, log2=log2, eps=eps)
    is_decoupled = op.overload.overloadpacket is aten._fused_adamw_
    lists["step"] = state_steps
    return _step(op, lists, numbers, rule=optimizers.adam, is_decoupled=is_decoupled)


def sgd(
    op: Op,
    momentum_buffer_list: list[Tensor],
    momentum: float,
    dampening: float,
    nesterov: bool,
    is_first_step: bool,
) -> Done:
    """One computation for each parameter."""
    lists = {"buffer": momentum_buffer_list}
    numbers = {"momentum": momentum, "undamped": 1 - dampening}
    options = {"is_first_step": is_first_step, "nesterov": nesterov}
    return _step(op, lists, numbers, rule=optimizers.sgd, **options)


def adagrad(
    op: Op, state_sums: list[Tensor], state_steps: list[Tensor], lr_decay: float, eps: float
) -> Done:
    """One computation for each parameter."""
    lists = {"sum": state_sums, "step": state_steps}
    return _step(op, lists, {"lr_decay": lr_decay, "eps": eps}, rule=optimizers.adagrad)


def stays_finite(op: Op, input: Tensor) -> Tensor:
    """Does not let the scale grow to infinity."""
    before = input.clone()
    grown = op.stock()
    return overwrite(input, grown.where(grown.isfinite(), before))


FORMS = "default tensor_lr"
record(*overloads("_fused_adam_ _fused_adamw_", FORMS), layer=Layer.ENTRY, corrections=[adam])
record(*overloads("_fused_sgd_", FORMS), layer=Layer.ENTRY, corrections=[sgd])
record(*overloads("_fused_adagrad_", FORMS), layer=Layer.ENTRY, corrections=[adagrad])
record(aten._amp_update_scale_.default, corrections=[stays_finite])
