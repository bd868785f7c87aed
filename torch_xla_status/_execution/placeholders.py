"""Guards a function that stock traces on placeholders. Running one ends the process."""

from collections.abc import Callable
from typing import TypeVar

from torch.utils import _pytree as pytree

from .._errors import StatusCode, python_error
from .._xla import modes, runtime
from .._xla.tensor_info import is_xla_tensor
from . import entry, hooks, lost_tensors

Results = TypeVar("Results")
_READS = "expected a function whose ops all run on the device, got one that reads a value."


def trace_as_one_op(op: str, trace: Callable[[], Results]) -> Results:
    """Returns `trace()`. It may read no placeholder, and eager mode runs only its results."""

    def refuse_placeholders(run: hooks.Run) -> None:
        runtime.wait(run.device)  # Until then, a result that is on its way has no value either.
        if lost_tensors.lost_among(list(run.tensors or ())):
            raise python_error(op, _READS, StatusCode.UNIMPLEMENTED)

    with hooks.checking_reads(refuse_placeholders), modes.lazy_mode():
        results = trace()
    if modes.is_eager():
        entry.compute_without_hooks(list(filter(is_xla_tensor, pytree.tree_leaves(results))))
    return results
