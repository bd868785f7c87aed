"""Writes ops.md, the table of what is done for each op, from the extension's registries."""

import collections
import textwrap
from pathlib import Path

from torch_xla_status import _C
from torch_xla_status._debug.rules import RULES
from torch_xla_status._ops import CORRECTIONS

HEADER = """\
# Ops

`python docs/generate_ops.py` writes this page from the registries. Overloads share a row.

- **method**: C++ validates the call and produces the result.
- **check**: an explicit C++ rule, before the [guard](architecture.md#the-guard) or stock.
- **guard**: judged by PyTorch's own kernels.
- **values**: checked under [`checked()`](checked.md).

| Op | Handled by | Corrections |
|---|---|---|
"""
FOOTER = """
## Guard only

{guarded}

The `out=` overloads of {outs} ops are guarded too, and {views} view ops are made to work under
`inference_mode` on tensors from outside it.
"""


def short(name: str) -> str:
    return name.removeprefix("aten::").partition(".")[0]


def render() -> str:
    kinds = collections.defaultdict(set)
    for name, kind in [*_C.registry(), *((name, "values") for name in RULES)]:
        kinds[short(name)].add(kind)
    notes = collections.defaultdict(dict)
    for name, corrections in CORRECTIONS.items():
        notes[short(name)].update({c.__doc__.splitlines()[0]: None for c in corrections})

    rows, guarded = [], []
    for op, found in sorted(kinds.items()):
        shown = [kind for kind in ("method", "check", "guard", "values") if kind in found]
        if shown == ["guard"] and op not in notes:
            guarded.append(f"`{op}`")
        elif shown:
            rows.append(f"| `{op}` | {', '.join(shown)} | {' '.join(notes[op])} |\n")
    outs, views = (sum(kind in found for found in kinds.values()) for kind in ("out", "view"))
    footer = FOOTER.format(guarded=textwrap.fill(", ".join(guarded), 100), outs=outs, views=views)
    return HEADER + "".join(rows) + footer


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(render())
