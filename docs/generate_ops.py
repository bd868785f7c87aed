"""Writes ops.md, the table of what is done for each op, from the ops' records."""

import collections
import dataclasses
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path

import torch

from torch_xla_status import disabled
from torch_xla_status._C import Target
from torch_xla_status._ops._core.records import Record, table
from torch_xla_status._xla import targets

HEADER = """\
# Ops

What the extension does for each op on `xla`. Ops have
PyTorch's own (ATen) names. Overloads share a row, and an in-place op gets what its plain form gets.
Most functions that are missing here, such as `linear`, are built from listed ops, such as `addmm`.

- **Checks** *arguments*: a bad shape, dtype or argument is an [error at the call](errors.md).
- **Checks** *values*: a bad value in a tensor is an error under [`checked()`](checked.md).
- **Corrects**: how the result differs from stock's, so that it is CPU's or compiles less.
- **Lowers**: how it is computed on the device, where stock sends it to the CPU.
- **Targets**: where that holds. They are one CPU device, SPMD on CPUs, a TPU, Neuron, other
  accelerators, and an export to StableHLO; "devices" are all but the last. An op has a row for each
  set of targets. Its checks hold on all.
- **On a TPU**: whose graph a TPU gets. *Both* is ours for the calls that the row describes, and
  stock's for the others. It is read from the records:
  [nothing ran on one](limits.md#accelerators).

`python docs/generate_ops.py` writes this page from the [ops' records](architecture.md#records).

| Op | Checks | Corrects | Lowers | Targets | On a TPU |
|---|---|---|---|---|---|
"""
FOOTER = """
## Ops that are only checked

Their arguments are checked. They have no correction or lowering of their own, so every device
gets stock's graph:

{checked}

Every `out=` overload is refused a result that `out` cannot hold, and every view works under
`inference_mode` on tensors from outside it.

## Ops that fall back

These have no kernel on xla. A call runs the graph so far, copies to the host and computes there:

{on_cpu}

So does an op whose result's shape depends on values, and so do some forms of others, such as
`scatter_reduce` with `mean` or without `include_self`. [`explain()`](debugging.md#slow-steps) finds
them in a program.
"""
# For sparse, nested and quantized tensors, for other backends, and for PyTorch's own use.
NEVER_REACHED = re.compile(
    "sparse|nested|jagged|_coo|spdiags|sspaddmm|quant|^q_|int[48]|dyn_|mkl|nnpack|slow_conv|thnn"
    "|for_cpu|_test_|foobar|assert|_helper|dep_token|_choice|_alias|is_set_to|from_file|^native_"
)
# Ops that have a record, and that PyTorch then computes with another.
BUILT_FROM = {
    "adaptive_avg_pool1d": "_adaptive_avg_pool2d",
    "adaptive_avg_pool2d": "_adaptive_avg_pool2d",
    "adaptive_avg_pool3d": "_adaptive_avg_pool3d",
    "adaptive_max_pool1d": "adaptive_max_pool2d",
    "avg_pool1d": "avg_pool2d",
    "max_pool1d_with_indices": "max_pool2d_with_indices",
    "nll_loss_nd": "nll_loss_forward",
}
# What each C++ method corrects, as a Python correction's docstring says it.
POOLING = "Uses [our pooling](architecture.md#pooling) where stock's is wrong or slow."
READING = "Keeps the imaginary parts of complex128 on the way to the host."
METHODS = {
    "as_strided_copy": "Gives an empty result, where stock divides by its size.",
    "copy_": f"{READING} Broadcasts between the host and the device.",
    "copy_from": READING,
    "in_the_dtype_of_out": "Converts the input to the dtype of `out` first.",
    "item": READING,
    "out_overload": "",
    "overlapping_view": "Takes a write back to the elements that it changed.",
    "reshape": "Copies where CPU does.",
    "roll": "Copies an empty tensor, where stock divides by its size. "
    "Takes a shift that [changes](loops.md#numbers-that-change) as an operand.",
    "squeeze": "Keeps the base's buffer when a view of the same shape is copied into.",
    "threshold_backward": "Lets the gradient through at a NaN, on CPUs and in lp pooling.",
    "to_copy": f"{READING} Converts int64 where the device holds it in 32 bits. "
    "Wraps floats into uint8.",
    "to_cpu": READING,
    "unwritten_out": "Writes to `out`, which stock leaves as it was.",
}
OFFSET = "Takes an offset that [changes](loops.md#numbers-that-change) as an operand."
POWER = "Takes a number that [changes](loops.md#numbers-that-change) as an operand."
WHEN_CHANGING = {
    "growing_cat": "Joins a small tensor that [grows](loops.md#shapes-that-change) on the CPU.",
    "power_of": POWER,
    "to_a_power": POWER,
}
META_KEYS = (
    "Meta",
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)
VALIDATING_METHODS = re.compile("pool|roll|out_overload")

# The larger sets come first, and stand for their members.
TARGET_NAMES = {
    targets.EVERY_TARGET: "all",
    targets.DEVICES: "devices",
    targets.CPUS: "CPUs",
    targets.ACCELERATORS: "accelerators",
    targets.ONE_CPU: "one CPU",
    frozenset([Target.SPMD_CPUS]): "SPMD on CPUs",
    targets.TPU: "TPU",
    targets.NEURON: "Neuron",
    frozenset([Target.OTHER_ACCELERATOR]): "other accelerators",
    targets.EXPORT: "export",
}

has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
with disabled():
    STOCKS_KERNELS = {op for op in torch._C._dispatch_get_all_op_names() if has_kernel(op, "XLA")}


@dataclasses.dataclass
class Row:
    checks: set[str] = dataclasses.field(default_factory=set)
    # Each note is a column, a sentence and its targets.
    notes: set[tuple[str, str, frozenset[Target]]] = dataclasses.field(default_factory=set)

    # For each overload, whether it may change a TPU's graph, and whether it does for every call.
    on_a_tpu: set[tuple[bool, bool]] = dataclasses.field(default_factory=set, compare=False)

    def corrects(self, sentence: str) -> None:
        self.notes.add(("corrects", sentence, targets.EVERY_TARGET))

    def graph_on_a_tpu(self) -> str:
        if not any(may for may, _ in self.on_a_tpu):
            return "stock's"
        return "ours" if all(must for may, must in self.on_a_tpu if may) else "both"

    def add(self, record: Record) -> None:
        method = record.method.name if record.method else ""
        is_guarded = record.is_guarded and any(has_kernel(record.op.name(), k) for k in META_KEYS)
        if record.checks or is_guarded or VALIDATING_METHODS.search(method):
            self.checks.add("arguments")
        if record.values:
            self.checks.add("values")
        for each in record.corrections:
            self.notes.add(("corrects", summary(each.function), each.targets))
        if note := method and (POOLING if "pool" in method else METHODS[method]):
            self.corrects(note)
        if record.when_changing:
            note = WHEN_CHANGING.get(record.when_changing.name, OFFSET)
            self.notes.add(("corrects", note, targets.DEVICES))
        self.on_a_tpu.add(changes_on_a_tpu(record))
        if record.autocasts:
            self.corrects("Runs in autocast's lower precision.")
        if record.lowering:
            self.notes.add(("lowers", summary(record.lowering.function), record.lowering.targets))

    def lines(self, op: str) -> Iterator[str]:
        sets = {where for *_, where in self.notes}
        for where in sorted(sets, key=lambda each: (-len(each), sorted(each))) or [frozenset()]:
            sentences = (
                " ".join(
                    sorted(text for kind, text, on in self.notes if (kind, on) == (column, where))
                )
                for column in ("corrects", "lowers")
            )
            cells = [f"`{op}`", ", ".join(sorted(self.checks)), *sentences, in_words(where)]
            cells.append(self.graph_on_a_tpu() if Target.TPU in where else "stock's")
            yield f"| {' | '.join(cells)} |\n"


def changes_on_a_tpu(record: Record) -> tuple[bool, bool]:
    """A lowering replaces a fallback, and a correction that cannot return None replaces all."""
    if record.method and record.method.name == "out_overload":
        return False, False
    is_lowered = record.lowering is not None and Target.TPU in record.lowering.targets
    is_lowered = is_lowered and record.op.name() not in STOCKS_KERNELS
    corrections = [each for each in record.corrections if Target.TPU in each.targets]
    results = (each.function.__annotations__["return"] for each in corrections)
    replaces_all = any(type(None) not in typing.get_args(result) for result in results)
    return record.changes_graphs_for(Target.TPU), is_lowered or replaces_all


def in_words(chosen: frozenset[Target]) -> str:
    words = []
    for members, name in TARGET_NAMES.items():
        if members <= chosen:
            words.append(name)
            chosen -= members
    return ", ".join(words)


def summary(function: object) -> str:
    return (function.__doc__ or "").splitlines()[0]


def falling_back() -> list[str]:
    """An op counts if none of its overloads is served on the device, by stock or by us."""
    keys = ("XLA", "AutogradXLA", "CompositeImplicitAutograd", "CompositeExplicitAutograd")
    served = {name_of(record.op.name()) for record in table() if record.method or record.lowering}
    on_cpu = set()
    with disabled():
        for op in torch._C._dispatch_get_all_op_names():
            if op.startswith("aten::") and has_kernel(op, "CPU"):
                is_served = any(has_kernel(op, key) for key in keys)
                (served if is_served else on_cpu).add(name_of(op))
            elif op.startswith("aten::") and has_kernel(op, "XLA"):
                served.add(name_of(op))
    # Functionalization runs an in-place op as its functional form, and a view as its copy.
    names = (op for op in on_cpu if not (op.endswith("_") or served & {op, f"_{op}", f"{op}_copy"}))
    return sorted(op for op in names if not NEVER_REACHED.search(op))


def name_of(overload: str) -> str:
    return overload.removeprefix("aten::").partition(".")[0]


def listed(names: list[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 100)


def render() -> str:
    by_name = collections.defaultdict(Row)
    for record in table():
        by_name[name_of(record.op.name())].add(record)
    for op, inner in BUILT_FROM.items():
        by_name[op].checks |= by_name[inner].checks
        by_name[op].on_a_tpu |= by_name[inner].on_a_tpu
        by_name[op].corrects(f"Runs as `{inner}`, with its corrections.")

    lines, checked = [], []
    for op, row in sorted(by_name.items()):
        if row == Row(checks={"arguments"}):
            is_in_place = op.endswith("_") and op[:-1] in by_name
            checked += [] if is_in_place else [op]
        elif row != Row():
            lines += row.lines(op)
    footer = FOOTER.format(checked=listed(checked), on_cpu=listed(falling_back()))
    return HEADER + "".join(lines) + footer


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(render())
