"""profile(). Its parts are loaded at the first use, so that the import does not pay for them."""

import importlib.util
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._errors import StatusCode, python_error
from ..._xla.interrupts import uninterruptible

if TYPE_CHECKING:
    from .report import Profile


@uninterruptible
def profile(*, run: bool = True, memory: int | None = None) -> Iterator["Profile"]:
    """Lays the device's peak memory and its time at the lines and modules of this thread's steps.

    Both come from the compiled programs. The report is filled in when the block ends, which also
    runs what the block has left pending. It needs the `profile` extra.

    Args:
        run: If False, each step is compiled and nothing is run. The weights, their gradients and
            the optimizers are as before once the block ends, and reading a value in it is an error.
        memory: The bytes that the step must fit in. By default, what the device reports.

    Example:
        with torch_xla_status.profile() as report:
            train_step()
        print(report)
    """
    is_a_size = isinstance(memory, int | float) and not isinstance(memory, bool)
    if memory is not None and not (is_a_size and 0 < memory < 2**63):
        detail = f"expected `memory` to be a positive number of bytes, got {memory!r}."
        raise python_error("profile", detail, builtin=ValueError if is_a_size else TypeError)
    if not (importlib.util.find_spec("google") and importlib.util.find_spec("google.protobuf")):
        detail = "expected the `profile` extra, which is missing. Run `pip install protobuf`."
        raise python_error("profile", detail, StatusCode.FAILED_PRECONDITION)

    from .profiler import profiling

    with profiling(run, memory) as report:
        yield report
