"""Decides each case, by CPU first and then by stock.

agree               It gives CPU's answer or error.
no values compared  It gives CPU's shapes and dtypes. The case is large, or has many answers or
                    no tensor among them.
bad call runs       CPU refuses its values or dtypes, and it runs with no error.
worse               It differs from CPU, and stock does not; or it dies where stock lives. Nothing
                    excuses this.
known               Stock differs from CPU too, and known.py lists the difference.
as on stock         Stock differs from CPU too, in one of the contexts or in a pair of siblings.
history             It differs from CPU only after its sibling, a call of the same signature.
new                 Stock differs from CPU too, on a plain call, and known.py does not list it.
skipped             The op has no such sample, or CPU cannot judge it.
"""

import dataclasses

from .cases import SIBLINGS
from .known import is_known
from .workers import run_all, run_case_on_stock

FAILURES = ("worse", "new", "history")
_FATAL = ("crash", "hang")


def verdict_on(case, inputs, ours, stocks):
    if ours.fault == "not drawn" or stocks is None:
        return "new"
    if not stocks.fault or (ours.fault in _FATAL and stocks.fault not in _FATAL):
        return "worse"
    if is_known(case, inputs, ours):
        return "known"
    return "as on stock" if case.context or case.kind in SIBLINGS else "new"


def verdicts(batches, jobs):
    """Yields (verdict, case, inputs, outcome)."""
    faults = {}
    for case, inputs, outcome in run_all(batches, jobs):
        if outcome and outcome.fault:
            faults[case] = inputs, outcome
        else:
            yield outcome.verdict if outcome else "skipped", case, inputs, outcome
    alone = {dataclasses.replace(c, is_alone=True): c for c in faults if c.kind in SIBLINGS}
    for lone, _, outcome in run_all([[lone] for lone in alone], jobs):
        if outcome and not outcome.fault:
            yield "history", alone[lone], *faults.pop(alone[lone])
    for case, _, stocks in run_all([[case] for case in faults], jobs, run_case_on_stock):
        yield verdict_on(case, *faults[case], stocks), case, *faults[case]
