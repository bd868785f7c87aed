"""Finds large calls that reach each op whose graph we change, in PyTorch's corpus of samples."""

import collections
import contextlib
import functools
import itertools

import torch
from conformance import variations
from conformance.cases import OPS
from torch.utils import _pytree as pytree

from torch_xla_status._C import Target
from torch_xla_status._ops._core.records import table

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.int32, torch.bool]
_SAMPLES_AN_OP = 3
_LARGEST_RESULT = 1 << 21


def changed_ops():
    """Returns the dispatcher's names, without overloads."""
    return {each.op._schema.name for each in table() if each.changes_graphs_for(Target.NEURON)}


def ops_reached_by(function):
    with torch.autograd.profiler.profile() as profile:
        function()
    return {event.name() for event in profile.kineto_results.events()}


def run(info, inputs, device):
    """Returns the operands, the results and the gradients."""

    def moved(tensor):
        return tensor.detach().to(device).requires_grad_(tensor.requires_grad)

    args, kwargs = pytree.tree_map_only(torch.Tensor, moved, inputs)
    kwargs = kwargs | ({"device": device} if "device" in kwargs else {})
    results = variations.tensors_in(info(*args, **kwargs))
    leaves = [t for t in variations.tensors_in((args, kwargs)) if t.requires_grad]
    roots = [t for t in results if t.requires_grad]
    weights = [torch.ones(t.shape, dtype=t.dtype).to(device) for t in roots]
    gradients = torch.autograd.grad(roots, leaves, weights, allow_unused=True) if roots else ()
    return args, kwargs, results, gradients


def samples_of(info, dtype):
    """Returns those with the most dimensions and elements, which enlarge most naturally."""
    if dtype not in info.supported_dtypes("cpu"):
        return []
    torch.manual_seed(0)
    has_gradients = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    found = info.sample_inputs_func(info, "cpu", dtype, has_gradients and dtype.is_floating_point)
    inputs = [((each.input, *each.args), each.kwargs) for each in itertools.islice(found, 40)]

    def size(each):
        return min((tensor.numel() for tensor in variations.tensors_in(each)[:1]), default=0)

    inputs.sort(key=size, reverse=True)
    largest = inputs[: len(inputs) // 2 + 1]
    return largest[:: -(-len(largest) // _SAMPLES_AN_OP) or 1]


def enlarged(info, inputs):
    """Leaves a sample small if an argument holds one of its sizes, or its result would be huge."""
    if info.name == "nn.functional.pdist":  # Its backward falls back, and so runs the forward.
        return inputs
    large = variations.enlarged(inputs)
    try:
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda t: t.detach().to("meta"), large)
        results = variations.tensors_in(info(*args, **kwargs))
    except NotImplementedError:  # It has no meta kernel.
        return large
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return inputs
    return inputs if any(result.numel() > _LARGEST_RESULT for result in results) else large


@functools.cache
def simplest_reaching():
    """Maps each changed op to the name of the corpus's op that reaches it by the fewest others."""
    candidates = collections.defaultdict(list)
    for name, info in OPS.items():
        dtype = next((each for each in DTYPES if each in info.supported_dtypes("cpu")), None)
        for inputs in samples_of(info, dtype):
            with contextlib.suppress(RuntimeError):
                reached = ops_reached_by(functools.partial(run, info, inputs, "cpu"))
                for op in reached:
                    candidates[op].append((len(reached), name))
    return {op: min(candidates[op])[1] for op in changed_ops() & candidates.keys()}
