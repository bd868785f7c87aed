"""What a graph asks of an accelerator, and whether that is more than stock's asks."""

import dataclasses
import math
import re

import torch
import torch_xla
from torch.utils import _pytree as pytree
from torch_xla.debug import metrics

import torch_xla_status

# A TPU splits 64-bit values into pairs, and lacks a rule or the memory to do so for these.
_ONLY_32_BIT = {"convolution", "divide", "dot", "fft", "reduce-window", "remainder"}
_NEVER_FUSED = {
    *("convolution", "custom-call", "dot", "fft", "gather", "reduce-window"),
    *("rng-bit-generator", "scatter", "select-and-scatter", "sort", "while"),
}
_FEW_ELEMENTS, _FEW_INDICES, _WIDE_SLICE = 1024, 1 << 16, 16


@dataclasses.dataclass(frozen=True)
class Array:
    bits: int
    is_complex: bool
    sizes: list[int]

    @property
    def count(self):
        return math.prod(self.sizes)


def _arrays(text):
    found = re.findall(r"\b(?:pred|([a-z]+)(\d+))\[([\d,<=]*)\]", text)
    return [
        Array(int(bits or 8), kind == "c", [int(size) for size in re.findall(r"\d+", sizes)])
        for kind, bits, sizes in found
    ]


@dataclasses.dataclass
class Demands:
    wide_ops: set[str] = dataclasses.field(default_factory=set)
    single_indices: int = 0
    loops: int = 0
    stored_bytes: int = 0  # Of the largest array that cannot be fused away.
    elements: int = 0  # Of the largest of all.
    falls_back: bool = False

    def add(self, op, results, rest):
        for array in results:
            if array.bits == 64 and not array.is_complex and array.count > _FEW_ELEMENTS:
                self.wide_ops |= {op} & _ONLY_32_BIT
            if op in _NEVER_FUSED:
                self.stored_bytes = max(self.stored_bytes, array.count * array.bits // 8)
            self.elements = max(self.elements, array.count)
        self.loops += op == "while"
        if op in ("gather", "scatter"):
            _, index, *updates = _arrays(rest)
            vector = int(re.search(r"index_vector_dim=(\d+)", rest)[1])
            count = math.prod(size for dim, size in enumerate(index.sizes) if dim != vector)
            moved = (updates if op == "scatter" else results)[0].count
            self.single_indices += count if moved < _WIDE_SLICE * count else 0


def read(function):
    """Traces `function()`, which returns its operands and results. Returns those too."""
    metrics.clear_counters()
    tensors = [t for t in pytree.tree_leaves(function()) if torch.is_tensor(t) and t.is_xla]
    demands = Demands(falls_back=bool(metrics.executed_fallback_ops()))
    hlo = torch_xla._XLAC._get_xla_tensors_hlo(tensors)
    for types, op, rest in re.findall(r" = (\(.*?\)|\S+) ([a-z-]+)\((.*)", hlo):
        demands.add(op, _arrays(types), rest)
    return demands, tensors


def _excess(ours, stock):
    limits = {
        "single_indices": stock.single_indices + _FEW_INDICES,
        "loops": stock.loops,
        "stored_bytes": stock.stored_bytes,
        "elements": 4 * stock.elements,
    }
    faults = [f"a 64-bit {op}" for op in sorted(ours.wide_ops - stock.wide_ops)]
    over = (name for name, limit in limits.items() if getattr(ours, name) > limit)
    return faults + [f"{name}: {getattr(ours, name)} > {limits[name]}" for name in over]


def faults_of(function, stock_crashes=False):
    """Lists what our graph asks beyond the size of its operands and results, and beyond stock's."""
    ours, tensors = read(function)
    allowed = Demands(
        stored_bytes=max(t.numel() * t.element_size() for t in tensors) * 3 // 2,
        elements=max(t.numel() for t in tensors),
    )
    if not _excess(ours, allowed):
        return []
    stock = Demands(falls_back=True) if stock_crashes else _read_stock(function)
    allowed.wide_ops, allowed.single_indices = stock.wide_ops, stock.single_indices
    allowed.stored_bytes = max(allowed.stored_bytes, 2 * stock.stored_bytes)
    # A loop, or a comparison of all pairs, is still quicker than the host.
    allowed.loops = math.inf if stock.falls_back else stock.loops
    allowed.elements = math.inf if stock.falls_back else max(allowed.elements, stock.elements)
    return _excess(ours, allowed)


def _read_stock(function):
    try:
        with torch_xla_status.disabled():
            return read(function)[0]
    except RuntimeError:
        return Demands(falls_back=True)
