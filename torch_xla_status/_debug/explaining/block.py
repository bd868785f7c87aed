"""explain(). Its parts are loaded at the first use, so that the import does not pay for them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._xla.interrupts import uninterruptible

if TYPE_CHECKING:
    from .report import Explanation


@uninterruptible
def explain(*, strict_after: int | None = None) -> Iterator["Explanation"]:
    """Reports what makes this thread's xla steps slow: recompiles, CPU fallbacks and early reads.

    It changes no graph. The first compiles of a loop are expected, and are not listed.

    Args:
        strict_after: Once this many graphs have run, a graph that is new to the block, or an op
            that runs on the CPU, raises StatusError. It covers threads that start in the block.

    Example:
        with torch_xla_status.explain() as report:
            train()
        print(report)
    """
    from .explainer import explaining

    with explaining(strict_after) as report:
        yield report
