"""Writes ops.md, the table of what is done for each op, from the ops' records."""

import collections
import textwrap
from pathlib import Path

from torch_xla_status._ops.records import Record, table

HEADER = """\
# Ops

`python docs/generate_ops.py` writes this page from the [records](architecture.md#records).
Overloads share a row.

- **method**: C++ validates the call and produces the result.
- **check**: an explicit C++ rule, before the [guard](architecture.md#the-guard) or stock.
- **guard**: judged by PyTorch's meta kernel.
- **autocast**: runs in autocast's lower precision, as on CPU.
- **values**: checked under [`checked()`](checked.md).

| Op | Handled by | Corrections |
|---|---|---|
"""
FOOTER = """
## Guard only

{guarded}

Every `out=` overload is refused a result that `out` cannot hold, and every view works under
`inference_mode` on tensors from outside it.
"""


def handling(record: Record) -> dict[str, object]:
    return {
        "method": record.method,
        "check": record.checks,
        "guard": record.is_guarded,
        "autocast": record.autocasts,
        "values": record.values,
    }


def render() -> str:
    by_name = collections.defaultdict(list)
    for record in table():
        by_name[record.op.name().removeprefix("aten::").partition(".")[0]].append(record)

    rows, guarded = [], []
    for op, records in sorted(by_name.items()):
        kinds = [kind for kind in handling(records[0]) if any(handling(r)[kind] for r in records)]
        notes = sorted({(c.__doc__ or "").splitlines()[0] for r in records for c in r.corrections})
        if kinds == ["guard"] and not notes:
            guarded.append(f"`{op}`")
        elif kinds or notes:
            rows.append(f"| `{op}` | {', '.join(kinds)} | {' '.join(notes)} |\n")
    footer = FOOTER.format(guarded=textwrap.fill(", ".join(guarded), 100))
    return HEADER + "".join(rows) + footer


if __name__ == "__main__":
    Path(__file__).with_name("ops.md").write_text(render())
