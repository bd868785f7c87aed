"""The other ways in which people run an op. Each wraps `call(args, kwargs)` on one device."""

import dataclasses
import os
from collections.abc import Callable

import torch
import torch_xla
from torch.utils import _pytree as pytree
from torch_xla.debug import metrics

from .variations import tensors_in


def _plainly(call, device, args, kwargs):
    return call(args, kwargs)


@dataclasses.dataclass(frozen=True)
class Context:
    run: Callable = _plainly
    env: dict = dataclasses.field(default_factory=dict)
    start: Callable = lambda: None
    has_gradients: bool = False
    precision: torch.dtype = torch.float32  # The coarsest that values pass through.

    def enter(self):
        """It lasts for the life of a process that has not yet used the device."""
        os.environ.update(self.env)
        self.start()


def _with_tensors(inputs, tensors):
    replacements = iter(tensors)
    return pytree.tree_map_only(torch.Tensor, lambda _: next(replacements), inputs)


def _compiled(call, device, args, kwargs):
    if device == "cpu":
        return call(args, kwargs)
    torch._dynamo.reset()
    return torch.compile(call, backend="openxla")(args, kwargs)


def _autocast(call, device, args, kwargs):
    with torch.autocast(device, torch.bfloat16):
        results = tensors_in(call(args, kwargs))
    # Each device has its own list of the ops that it narrows.
    return [t.float() if t.dtype == torch.bfloat16 else t for t in results]


def _in_inference_mode(call, device, args, kwargs):
    with torch.inference_mode():
        return call(args, kwargs)


def _sharded(call, device, args, kwargs):
    for first in tensors_in(args)[:1]:
        if device == "xla" and first.dim():
            from torch_xla.distributed import spmd

            spmd.mark_sharding(first, spmd.Mesh(range(4), (4,)), (0, *[None] * (first.dim() - 1)))
    return call(args, kwargs)


def _with_narrow_floats(call, device, args, kwargs):
    """CPU gets the rounded inputs too, or the two would be on either side of a step."""
    for tensor in tensors_in((args, kwargs)):
        if tensor.is_cpu and tensor.is_floating_point():
            tensor.data = tensor.data.bfloat16().to(tensor.dtype)
    return call(args, kwargs)


def _with_narrow_longs(call, device, args, kwargs):
    """Such a device calls some int64 results int32."""
    results = [t.detach().cpu() for t in tensors_in(call(args, kwargs))]
    return [t.long() if t.dtype == torch.int32 else t for t in results]


def _in_a_while_loop(call, device, args, kwargs):
    """The loop turns once, and adds the results to zeros."""
    inputs = tensors_in((args, kwargs))
    like = tensors_in(call(*_with_tensors((args, kwargs), [t.clone() for t in inputs])))
    if device == "cpu":
        return like
    from torch_xla.experimental import fori_loop

    def body(turns, *carried):
        inputs_now, totals = carried[: len(inputs)], carried[len(inputs) :]
        results = tensors_in(call(*_with_tensors((args, kwargs), inputs_now)))
        return turns - 1, *inputs_now, *map(torch.add, totals, results)

    # Stock takes a 0-d tensor that holds 0 or 1 for a constant, unless a graph has computed it.
    zeros = [torch.zeros(t.shape, dtype=t.dtype, device=device) for t in like]
    turns = torch.ones((), dtype=torch.int32, device=device)
    torch_xla.sync()
    carried = fori_loop.while_loop(lambda turns, *_: turns > 0, body, (turns, *inputs, *zeros))
    return carried[1 + len(inputs) :]


def _in_a_scan(call, device, args, kwargs):
    """Stock wants a gradient for every result, so each is added to a carried zero."""

    def body(zero, step):
        results = tensors_in(call(*_with_tensors((args, kwargs), step[1:])))
        return zero + step[0], [t + zero for t in results]

    zero = torch.zeros((), device=device)
    step = [zero, *tensors_in((args, kwargs))]
    if device == "cpu":
        return body(zero, step)[1]
    from torch_xla.experimental.scan import scan

    return [t[1] for t in scan(body, zero, [torch.stack([t, t]) for t in step])[1]]


def _as_requests(call, device, args, kwargs):
    """A server reads each answer and never syncs. It stops compiling, and a seed repeats."""
    answers = []
    for _ in range(7):
        metrics.clear_counters()
        torch.manual_seed(0)
        answers.append([t.cpu() for t in tensors_in(call(args, kwargs))])
        assert len(answers) < 4 or not metrics.counter_value("UncachedCompile"), "it compiles on"
    torch.testing.assert_close(answers[-1], answers[-2], equal_nan=True)
    return answers[-1]


CONTEXTS = {
    "eager": Context(start=lambda: torch_xla.experimental.eager_mode(True), has_gradients=True),
    "compile": Context(_compiled),
    "autocast": Context(_autocast, has_gradients=True, precision=torch.bfloat16),
    "inference": Context(_in_inference_mode),
    "spmd": Context(_sharded, {"CPU_NUM_DEVICES": "4"}, torch_xla.runtime.use_spmd),
    "bf16": Context(
        _with_narrow_floats, {"XLA_USE_BF16": "1"}, has_gradients=True, precision=torch.bfloat16
    ),
    "long32": Context(_with_narrow_longs, {"XLA_USE_32BIT_LONG": "1"}, has_gradients=True),
    "unfunctionalized": Context(env={"XLA_DISABLE_FUNCTIONALIZATION": "1"}, has_gradients=True),
    "while_loop": Context(_in_a_while_loop),
    "scan": Context(_in_a_scan),
    "requests": Context(_as_requests),
}
