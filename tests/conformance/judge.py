"""Runs one case on both devices and names the fault, if there is one."""

import dataclasses
import math
import re

import torch
from torch.utils import _pytree as pytree

from torch_xla_status import _C

from .cases import on_device
from .variations import tensors_in, with_usual_dtypes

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
    r"|not in the valid range"
)


AGREE = "agree"
NO_VALUES = "no values compared"
BAD_CALL_RUNS = "bad call runs"


@dataclasses.dataclass
class Outcome:
    fault: str = ""  # Empty if there is none.
    detail: str = ""
    error: float = math.inf  # Of wrong values, as a share of the largest right one.
    verdict: str = AGREE  # If there is no fault: how much that shows.


def summarize(inputs):
    def shape(tensor):
        return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"

    return repr(pytree.tree_map_only(torch.Tensor, shape, inputs)).replace("'", "")[:240]


def _one_line(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:240]


def _error(want, got):
    """Infinite if a NaN or an infinity is out of place."""
    want, got = want.detach().to(torch.complex128), got.to(torch.complex128)
    errors = (got - want).abs().masked_fill((got == want) | (got.isnan() & want.isnan()), 0)
    largest = want.abs().nan_to_num(0, 0, 0).max().clamp(min=1)
    return (errors.nan_to_num(math.inf, math.inf).max() / largest).item()


def compared(expected, actual, trial):
    wanted, lazy = tensors_in(expected), tensors_in(actual)
    fetched = [tensor.detach().cpu() for tensor in lazy]
    if not summarize(wanted) == summarize(lazy) == summarize(fetched):
        shown = f"CPU gives {summarize(wanted)}, xla {summarize(lazy)}, read {summarize(fetched)}"
        same_shapes = [t.shape for t in wanted] == [t.shape for t in lazy]
        return Outcome("other dtype" if same_shapes else "other shape", shown)
    narrow = [t.dtype for t in tensors_in(trial.inputs) if t.dtype in _TOLERANCES]
    coarsest, outcomes = [*narrow, trial.precision][0], []
    for want, got in list(zip(wanted, fetched, strict=True))[trial.compared_values]:
        tolerance = _TOLERANCES.get(want.dtype, _TOLERANCES.get(coarsest, 2e-3))
        floor = tolerance
        if narrow and trial.sums_narrowly and want.numel():
            floor += 2 * torch.finfo(coarsest).eps * want.abs().max().item()
        try:
            torch.testing.assert_close(got, want, rtol=tolerance, atol=floor, equal_nan=True)
        except AssertionError as error:
            outcomes.append(Outcome("wrong", _one_line(error), _error(want, got)))
    faultless = Outcome(verdict=AGREE if wanted[trial.compared_values] else NO_VALUES)
    return max(outcomes, key=lambda outcome: outcome.error, default=faultless)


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


def _may_run(trial, refusal, dtypes_were_changed):
    """Whether CPU objects only to the call's values, or takes it in other dtypes."""
    if dtypes_were_changed or _NOT_IN_THE_SIGNATURE.search(str(refusal)):
        return True
    retyped = (dataclasses.replace(trial, inputs=each) for each in with_usual_dtypes(trial.inputs))
    return any(not isinstance(ask_cpu(each), Exception) for each in retyped)


def _run_on_xla(trial, expected, dtypes_were_changed):
    _C.forget_history()  # Or a run of new shapes would send the later cases to the CPU.
    refused_by_cpu = isinstance(expected, Exception)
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
            if _may_run(trial, expected, dtypes_were_changed):
                return Outcome(verdict=BAD_CALL_RUNS)
            return Outcome("missed", _one_line(expected))
        return compared(expected, actual, trial)
    except Exception as error:
        return Outcome("late", _one_line(error))


def judge(trial, expected, dtypes_were_changed=False):
    """Runs the case twice: the second run finds the verdicts of the first in the cache."""
    cold, warm = (_run_on_xla(trial, expected, dtypes_were_changed) for _ in range(2))
    if cold.fault != warm.fault:
        return Outcome("unsteady", f"first {cold}, then {warm}")
    return cold
