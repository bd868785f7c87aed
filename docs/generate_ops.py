"""Writes ops.md, the table of what is done for each op, from the ops' records."""

import collections
import re
import textwrap
from pathlib import Path

import torch

from torch_xla_status import disabled
from torch_xla_status._ops.records import Record, table

HEADER = """\
# Ops

`python docs/generate_ops.py` writes this page from the [records](architecture.md#records).
Overloads share a row.

- **method**: C++ validates the call and produces the result.
- **check**: an explicit C++ rule, before the [guard](architecture.md#the-guard) or stock.
- **guard**: judged by PyTorch's meta kernel.
- **lowering**: stays on the device, where stock [falls back to the CPU](architecture.md#lowerings).
- **autocast**: runs in autocast's lower precision, as on CPU.
- **values**: checked under [`checked()`](checked.md).

| Op | Handled by | Corrections and lowerings |
|---|---|---|
"""
FOOTER = """
## Guard only

{guarded}

Every `out=` overload is refused a result that `out` cannot hold, and every view works under
`inference_mode` on tensors from outside it.

## Ops that fall back

These have a kernel on CPU and none on xla, so a call cuts the step in two:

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


def handling(record: Record) -> dict[str, object]:
    return {
        "method": record.method,
        "check": record.checks,
        "guard": record.is_guarded,
        "lowering": record.lowering,
        "autocast": record.autocasts,
        "values": record.values,
    }


def notes_of(record: Record) -> list[str]:
    functions = filter(None, [*record.corrections, record.lowering])
    return [(function.__doc__ or "").splitlines()[0] for function in functions]


def falling_back() -> list[str]:
    """An op counts if none of its overloads is served on the device, by stock or by us."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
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
    by_name = collections.defaultdict(list)
    for record in table():
        by_name[name_of(record.op.name())].append(record)

    rows, guarded = [], []
    for op, records in sorted(by_name.items()):
        kinds = [kind for kind in handling(records[0]) if any(handling(r)[kind] for r in records)]
        notes = sorted({note for record in records for note in notes_of(record)})
        if kinds == ["guard"] and not notes:
            guarded.append(op)
        elif kinds or notes:
            rows.append(f"| `{op}` | {', '.join(kinds)} | {' '.join(notes)} |\n")
    footer = FOOTER.format(guarded=listed(guarded), on_cpu=listed(falling_back()))
    return HEADER + "".join(rows) + footer


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(render())
