"""compare(). Its parts are loaded at the first use, so that the import does not pay for them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._xla.interrupts import uninterruptible

if TYPE_CHECKING:
    from .report import Comparison


@uninterruptible
def compare(*, rtol: float | None = None, atol: float | None = None) -> Iterator["Comparison"]:
    """Repeats each xla op of this thread on CPU, forward and backward, and reports what differs.

    Each op starts from the device's own inputs, so errors do not add up. It works under
    `disabled()` too, where it shows the faults of torch_xla itself.

    Args:
        rtol, atol: A value may be off by `atol + rtol * abs(CPU's)`. By default they follow the
            dtype, the device's matmul precision and the size of the result.

    Example:
        with torch_xla_status.compare() as report:
            model(batch).loss.backward()
        print(report)
    """
    from .comparer import Comparer

    comparer = Comparer(rtol, atol)
    with comparer.watching():
        yield comparer.report
