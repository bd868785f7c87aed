"""The cases: a kind of trial, applied to an op or a module of PyTorch's test corpora."""

import copy
import dataclasses
import functools
import itertools
import random
import re
from collections.abc import Callable

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree as pytree

from . import siblings, variations
from .contexts import CONTEXTS
from .variations import NothingToDraw, tensors_in

# How many cases of each kind an op or a module gets.
KINDS = {
    "values": 1,
    "gradients": 1,
    "dtypes": 2,
    "mixed": 2,
    "non-finite": 1,
    "in-place": 1,
    "out": 1,
    "mistakes": 3,
    "large": 1,
    "errors": 2,
    "module": 2,
    "after-sibling": 1,
    "before-sibling": 1,
    **dict.fromkeys(CONTEXTS, 1),
}
# A call and another of its signature, in both orders. The later one is judged.
SIBLINGS = ("after-sibling", "before-sibling")
_CONTEXTS_AN_OP = 3  # Drawn by the seed, unless the kinds are named.

# The xla device has no sparse layouts or complex32, and these take a CPU tensor or a CUDA kernel.
_NOT_FOR_XLA = re.compile(r"sparse|chalf|tensor_split|jiterator|_scaled_mm")
# Random, uninitialized, or free in its signs, pivots or order.
_MANY_ANSWERS = re.compile(
    r"empty|rand|dropout|bernoulli|normal(\.|$)|uniform|multinomial|cauchy|geometric|exponential"
    r"|rrelu|fractional|attention|svd(_|$)|eig|qr|pca|lstsq|(^|\.)(lu|ldl)|resize|argsort"
    r"|partial_views",
    re.IGNORECASE,
)
# Of equal elements, any index will do.
_ANY_INDEX = {"sort", "topk", "median", "nanmedian", "mode", "kthvalue"}
# CPU's kernels trust their arguments, and read or write outside a tensor if those are wrong.
_TRUSTING = "grid_sampler_|_batch_norm|lu_unpack|_segment_reduce"
_UNFIT = {
    "requests": re.compile("empty|resize"),  # Their values are whatever the memory held.
    "mistakes": re.compile(rf"{_TRUSTING}|native_dropout_backward|_unsafe_"),
    # XLA's SVD, and its transposed convolution in 3-D, take minutes on the CPU device.
    "large": re.compile(rf"svd|pinv|matrix_rank|pca|cond|nuc|norm$|transpose3d|{_TRUSTING}"),
    # What CPU gives here is an accident of its algorithm, or of a conversion to integers.
    "non-finite": re.compile(
        r"linalg|fft|stft|cholesky|solve|inverse|logdet|matrix_exp|qr|conv|grid_sampl|svd|pca"
        r"|interpolate|upsample|hist|bucketize|searchsorted|unique|^(int|long|short|byte|char)$"
    ),
}


@dataclasses.dataclass
class Trial:
    """`run(device, args, kwargs)` returns all that is to be compared."""

    run: Callable
    inputs: tuple
    compared_values: slice  # Of the resulting tensors. The others have their shape and dtype alone.
    precision: torch.dtype = torch.float32
    sums_narrowly: bool = False  # CPU rounds each partial sum of bf16 or f16.


@dataclasses.dataclass(frozen=True)
class Case:
    subject: str
    kind: str
    turn: int
    seed: int
    is_alone: bool = False  # Leaves out the earlier of two siblings.

    def __str__(self):
        return f"{self.subject} {self.kind} {self.turn}"

    @property
    def context(self):
        return CONTEXTS.get(self.kind)

    @property
    def process(self):
        """Cases of one subject with the same value here may share a process, and so its caches."""
        return self.kind if self.context or self.kind in SIBLINGS else ""

    def draw(self):
        kind = "siblings" if self.kind in SIBLINGS else self.kind  # Both orders get the same pair.
        rng = random.Random(f"{self.subject} {kind} {self.turn} {self.seed}")
        info = SUBJECTS[self.subject]
        torch.manual_seed(rng.getrandbits(32))
        if self.kind in SIBLINGS:
            run, inputs = _siblings(info, self, rng)
        else:
            run, inputs = (_module if self.kind == "module" else _op)(info, self.kind, rng)
        compared = slice(1 if self.subject in _ANY_INDEX else None)
        if self.kind == "large" or _MANY_ANSWERS.search(self.subject):
            compared = slice(0)
        if not self.context:
            return Trial(run, inputs, compared, sums_narrowly="conv_transpose" in self.subject)

        def in_context(device, args, kwargs):
            return self.context.run(functools.partial(run, device), device, args, kwargs)

        return Trial(in_context, inputs, compared, self.context.precision)


OPS = {op.full_name: op for op in op_db if not _NOT_FOR_XLA.search(op.full_name)}
# torch_xla replaces nn.GRU with a class of its own, which CPU cannot run.
SUBJECTS = OPS | {module.name: module for module in module_db if module.name != "GRU"}


def _has_gradients(op):
    return op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")


def _applies(subject, kind):
    if subject not in OPS or kind == "module":
        return subject not in OPS and kind == "module"
    op = OPS[subject]
    offered = {
        "gradients": _has_gradients(op),
        "in-place": op.inplace_variant,
        "out": op.supports_out,
        "errors": op.error_inputs_func,
    }
    return offered.get(kind, True) and not (kind in _UNFIT and _UNFIT[kind].search(subject))


def _turns(subject, kind):
    """What a number does to a call depends most on the dtype, so each dtype gets a turn."""
    has_numbers = kind in SIBLINGS and siblings.takes_a_number(OPS[subject])
    return len(variations.DTYPES) if has_numbers else KINDS[kind]


def cases_of(subject, kinds, seed, repeats):
    if kinds is None:
        drawn = random.Random(f"{subject} {seed}").sample(list(CONTEXTS), _CONTEXTS_AN_OP)
        kinds = [kind for kind in KINDS if kind in drawn or kind not in CONTEXTS]
    return [
        Case(subject, kind, turn, seed)
        for kind in kinds
        if _applies(subject, kind)
        for turn in range(_turns(subject, kind) * repeats)
    ]


def _pick(rng, samples):
    if not (first := list(itertools.islice(samples, 100))):
        raise NothingToDraw
    return rng.choice(first)


def _op(op, kind, rng):
    supported = [dtype for dtype in variations.DTYPES if dtype in op.supported_dtypes("cpu")]
    if not supported:
        raise NothingToDraw
    if kind in CONTEXTS and CONTEXTS[kind].has_gradients and _has_gradients(op):
        kind = "gradients"
    usual = torch.float32 if torch.float32 in supported else supported[0]
    if kind == "errors":
        sample = _pick(rng, op.error_inputs("cpu")).sample_input
    else:
        dtype = rng.choice(supported) if kind == "dtypes" else usual
        sample = _pick(rng, op.sample_inputs("cpu", dtype, requires_grad=kind == "gradients"))
    device = {"device": "cpu"} if op.is_factory_function else {}
    inputs = (sample.input, *sample.args), device | sample.kwargs

    if kind == "large":
        inputs = variations.enlarged(inputs)
    if kind == "mistakes" or (kind == "large" and rng.random() < 0.7):
        inputs = variations.with_one_mistake(rng, inputs)
    elif kind == "mixed":
        inputs = variations.with_one_dtype_changed(rng, inputs)
    elif kind == "non-finite":
        inputs = variations.with_non_finite_values(rng, inputs)
    elif kind == "out":
        result = op(*inputs[0], **inputs[1])
        outs = [torch.zeros(tensor.shape, dtype=tensor.dtype) for tensor in tensors_in(result)]
        inputs[1]["out"] = outs[0] if torch.is_tensor(result) else tuple(outs)
    run = {"gradients": _differentiate, "in-place": _mutate_a_view, "out": _fill}.get(kind, _call)
    return functools.partial(run, op), inputs


def _siblings(op, case, rng):
    """Each turn has its own dtype, so that it finds the caches cold for its signature."""
    dtypes = [dtype for dtype in variations.DTYPES if dtype in op.supported_dtypes("cpu")]
    random.Random(f"{case.subject} {case.seed}").shuffle(dtypes)
    if case.turn >= len(dtypes):
        raise NothingToDraw
    sample = _pick(rng, op.sample_inputs("cpu", dtypes[case.turn]))
    device = {"device": "cpu"} if op.is_factory_function else {}
    pair = siblings.pair_of(rng, op, ((sample.input, *sample.args), device | sample.kwargs))
    earlier, (inputs, is_fake) = reversed(pair) if case.kind == "after-sibling" else pair
    if is_fake:
        raise NothingToDraw  # It has no values to judge.

    def run(device, args, kwargs):
        if device == "xla" and not case.is_alone:
            siblings.call_and_discard(op, on_device(earlier[0], device), is_fake=earlier[1])
        return op(*args, **kwargs)

    return run, inputs


def _call(op, device, args, kwargs):
    return op(*args, **kwargs)


def _fill(op, device, args, kwargs):
    op(*args, **kwargs)
    return kwargs["out"]


def _mutate_a_view(op, device, args, kwargs):
    base = torch.stack([args[0]] * 2)
    op.inplace_variant(base[0], *args[1:], **kwargs)
    return base


def _gradients(result, leaves):
    outputs = [tensor for tensor in tensors_in(result) if tensor.requires_grad]
    weights = [(torch.arange(t.numel()) % 5 + 1).view(t.shape).div(4).to(t) for t in outputs]
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    if not outputs or not leaves:
        return []
    return torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)


def _differentiate(op, device, args, kwargs):
    result = op(*args, **kwargs)
    return result, _gradients(result, tensors_in((args, kwargs)))


def _module(info, kind, rng):
    training = rng.random() < 0.6
    samples = info.module_inputs_func(info, "cpu", torch.float32, True, training)
    sample = _pick(rng, (sample for sample in samples if sample.forward_input))
    made, called = sample.constructor_input, sample.forward_input
    original = info.module_cls(*made.args, **made.kwargs).train(training)
    for part in original.modules():  # Each device has random numbers of its own.
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0

    def step(device, args, kwargs):
        module = copy.deepcopy(original).to(device)
        result = module(*args, **kwargs)
        leaves = [*tensors_in((args, kwargs)), *module.parameters()]
        return result, _gradients(result, leaves), list(module.buffers())

    return step, (called.args, called.kwargs)


def on_device(inputs, device):
    """Returns a copy of `inputs`. A tensor that is given twice stays one tensor."""
    copies = {}

    def move(leaf):
        if torch.is_tensor(leaf) and leaf.device.type == "cpu":
            moved = leaf.detach().to(device, copy=True).requires_grad_(leaf.requires_grad)
            return copies.setdefault(id(leaf), moved)
        return device if isinstance(leaf, str | torch.device) and str(leaf) == "cpu" else leaf

    return pytree.tree_map(move, inputs)
