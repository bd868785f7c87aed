"""Runs one case on both devices and names the fault, if there is one."""

import dataclasses
import re

import torch
from torch.utils import _pytree as pytree

from .cases import on_device
from .variations import tensors_in

_TOLERANCES = {torch.bfloat16: 6e-2, torch.float16: 2e-2}
_INTERNALS = re.compile(
    r"Check failed|_CHECK|INTERNAL ASSERT|while lowering|\w\.(cpp|cc|h)\b|std::|vector::|StatusOr"
    r"|verifier|Cannot infer shape|Slice dim size|slice operation|Padding result|Invalid type for"
    r"|Duplicate reduction|Updates tensor must|Scatter indices|Expected element type|^Window "
)
# Only checked() looks at values, and an xla tensor has no memory to overlap.
_NOT_IN_THE_SIGNATURE = re.compile(
    r"out of bounds|index out of range in self|singular|positive.definite|probabilit|ZeroDivision"
    r"|between 0 and 1|invalid max index|non-finite|Class values|negative entry|non-negative int"
    r"|multinomial distribution|weights cannot be negative|single memory location|p_in >= 0"
)
_ABOUT_DTYPES = re.compile(r"[Tt]ype|not implemented for|floating.point|[Cc]omplex|[Bb]ool")


@dataclasses.dataclass
class Outcome:
    fault: str = ""  # Empty if there is none.
    detail: str = ""


def summarize(inputs):
    def shape(tensor):
        return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"

    return repr(pytree.tree_map_only(torch.Tensor, shape, inputs)).replace("'", "")[:240]


def _one_line(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:240]


def difference(expected, actual, compared_values=slice(None), coarsest=torch.float32):
    """Says how two results differ, and is empty if they agree."""
    wanted, lazy = tensors_in(expected), tensors_in(actual)
    fetched = [tensor.detach().cpu() for tensor in lazy]
    if not summarize(wanted) == summarize(lazy) == summarize(fetched):
        return f"CPU gives {summarize(wanted)}, xla {summarize(lazy)}, read {summarize(fetched)}"
    for want, got in list(zip(wanted, fetched, strict=True))[compared_values]:
        tolerance = _TOLERANCES.get(want.dtype, _TOLERANCES.get(coarsest, 2e-3))
        try:
            torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError as error:
            return _one_line(error)
    return ""


def ask_cpu(trial):
    """Returns CPU's result or its exception."""
    try:
        return trial.run("cpu", *on_device(trial.inputs, "cpu"))
    except Exception as error:
        return error


def is_fair(trial, expected):
    """Whether the call involves the device, and CPU has an answer that a device could give."""
    if isinstance(expected, Exception):
        if _INTERNALS.search(str(expected)):
            return False
    elif sum(tensor.numel() for tensor in tensors_in(expected)) > 1 << 24:
        return False
    return bool(tensors_in(trial.inputs)) or "device" in trial.inputs[1]


def _run_on_xla(trial, expected, dtypes_were_changed):
    refused_by_cpu = isinstance(expected, Exception)
    is_excused = refused_by_cpu and (
        dtypes_were_changed
        or _ABOUT_DTYPES.search(str(expected))
        or _NOT_IN_THE_SIGNATURE.search(str(expected))
    )
    try:
        actual = trial.run("xla", *on_device(trial.inputs, "xla"))
    except Exception as error:
        if not refused_by_cpu:
            return Outcome("refused", _one_line(error))
        if _INTERNALS.search(str(error)):
            return Outcome("unclear", f"{_one_line(error)} CPU: {_one_line(expected)}")
        if not isinstance(error, type(expected)):
            return Outcome("other type", f"{_one_line(error)} CPU: {_one_line(expected)}")
        return Outcome()
    try:
        if refused_by_cpu:
            for tensor in tensors_in(actual):
                tensor.cpu()
            return Outcome() if is_excused else Outcome("missed", _one_line(expected))
        narrow = [t.dtype for t in tensors_in(trial.inputs) if t.dtype in _TOLERANCES]
        found = difference(expected, actual, trial.compared_values, *narrow[:1])
        return Outcome("wrong", found) if found else Outcome()
    except Exception as error:
        return Outcome("late", _one_line(error))


def judge(trial, expected, dtypes_were_changed=False):
    """Runs the case twice: the second run finds the verdicts of the first in the cache."""
    cold, warm = (_run_on_xla(trial, expected, dtypes_were_changed) for _ in range(2))
    if cold.fault != warm.fault:
        return Outcome("unsteady", f"first {cold}, then {warm}")
    return cold
