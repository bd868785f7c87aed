"""Reads the errors of PyTorch, torch_xla and XLA. Every pattern over their text is here."""

import re
import sys
import traceback
from typing import NamedTuple

import torch

from .status import StatusCode, StatusError, python_error

# torch_xla raises some of XLA's statuses as ValueError.
XLA_ERRORS = (RuntimeError, ValueError)

# The patterns are text, so that only a program with an error pays to compile them.
_DEVICE_IS_FULL = (
    r"[Oo]ut of memory|Error allocating device buffer|RESOURCE_EXHAUSTED|Attempting to reserve"
    r"|unlikely to have enough memory|Allocation \(size=\d+\) would exceed memory"
)
_OUT_OF_MEMORY = rf"{_DEVICE_IS_FULL}|[Aa]llocat\D*\d+ bytes"
# Accelerate retries with a smaller batch if an error has the last four words and their stop.
ADVICE = "`profile(run=False)` shows what a step holds, without running out of memory."
_BYTES = r"(?:[Oo]ut of memory|[Aa]llocat)\D*(\d+) bytes\.?$"
_CODE = rf"\b({'|'.join(code.name for code in StatusCode)}): "
# What stands around the reason: wrappers, failed conditions and C++ locations.
_NOISE = (
    r"(?m)^Error while lowering.*|XLA builder error: |Error dispatching computation: "
    r"|Bad StatusOr access: |RET_CHECK failure \(\S+\) |Check failed: .*?(?:: |$)"
    r"|\S+\.(?:cc|cpp|h):\d+ ?:? ?|\(at \S+|^Error: |^Frames:|during context \[.*?\]: "
    r"| in %\S+ = .*\)(?=, but)"
)
_TRACES = r"\n+(?:Exception raised from|Status Propagation Trace|\*\*\* Begin stack trace)"
_INTERNALS = (
    r"Check failed|CHECK|INTERNAL ASSERT|Error while lowering|\w\.(?:cpp|cc|h)\b|::|StatusOr"
    r"|Cannot infer shape|Value out of range|Shapes (?:must|are)|Invalid (?:type|dimension)"
    r"|[Dd]imension number|is_dynamic|operation|\bOperand|Duplicate|XLA"
)
# PyTorch's name for the op, where ours will stand, and its request for a better message.
_PREAMBLE = r"^[\w.]+(?:\(\))? ?: ?|^[\w.]+\(\) | ?\(Could this error message.*"
# A meta kernel that lacks values or an implementation says nothing of the call.
_ABOUT_META_TENSORS = (
    r"[Mm]eta\b|META|fake|data.dependent|Could not run|overrideable|deterministic implementation"
)
# These come up inside an op, but are about the step around it.
_ABOUT_THE_STEP = (
    r"Maximum number of different graphs|Unexpected execution happens|async operation is in flight"
    r"|has been deleted"
)
_WRONG_DEVICE = r"to be on the xla device, got .* on cpu|Expected XLA tensor"
_MIXED_PINNING = "mix of layout constrained and unconstrained"
_UNKNOWN_TARGET = "No registered implementation|No FFI handler registered|API.version"

# The code that runs inside a kernel, less the parts of PyTorch that install signal handlers.
_KERNEL_CODE = {
    "torch",
    "torch_xla",
    "torch_xla_status",
    "sympy",
    "typing_extensions",
    "optree",
    *sys.stdlib_module_names,
}
_SIGNAL_HANDLERS = ("torch.utils.data", "torch.distributed")


class _OutOfMemoryValueError(torch.OutOfMemoryError, ValueError):
    """Stock raises ValueError when a compiler refuses a step for its size."""


class Reading(NamedTuple):
    """What an exception says of the call that raised it. C++ reads the fields in this order."""

    text: str
    sentence: str  # The reason alone, without an op's name or internals.
    is_user_readable: bool
    is_about_meta_tensors: bool
    rethrow_unchanged: (
        bool  # It is ours already, or no fault of the call, and reaches the user as it is.
    )


def classify(error: BaseException) -> Reading:
    text = re.split(_TRACES, str(error))[0].strip()
    sentence = re.sub(_PREAMBLE, "", " ".join(text.split()))
    if "INTERNAL ASSERT" in sentence or "Check failed" in sentence:
        sentence = reason(sentence.rpartition("please report a bug to PyTorch.")[2])
    return Reading(
        text,
        sentence
        if sentence.endswith(("!", "?"))
        else (sentence or "the arguments are invalid").rstrip(".") + ".",
        is_user_readable=not re.search(_INTERNALS, text),
        is_about_meta_tensors=bool(re.search(_ABOUT_META_TENSORS, text)),
        rethrow_unchanged=is_interruption(error)
        or isinstance(error, StatusError | Warning)
        or bool(re.search(_ABOUT_THE_STEP, text) or re.search(_OUT_OF_MEMORY, text)),
    )


def is_interruption(error: BaseException) -> bool:
    """Whether the exception came from code that cut in, such as a signal handler."""
    if not isinstance(error, Exception) or isinstance(error, MemoryError | RecursionError):
        return True
    if type(error).__module__ == "torch.utils.checkpoint":  # It stops a recomputation that is done.
        return True
    modules = (f.f_globals.get("__name__") or "" for f, _ in traceback.walk_tb(error.__traceback__))
    return any(
        module.partition(".")[0] not in _KERNEL_CODE or module.startswith(_SIGNAL_HANDLERS)
        for module in modules
    )


def is_withdrawn_kernel(text: str) -> bool:
    return text.startswith("SafeKernelFunction has been invalidated")


def is_about_a_device(text: str) -> bool:
    return bool(re.search(_WRONG_DEVICE, text))


def is_out_of_memory(failure: BaseException) -> bool:
    return bool(re.search(_OUT_OF_MEMORY, str(failure)))


def is_in_a_buffer(failure: BaseException) -> bool:
    """Whether the CPU device put the failure in place of a run's results, for a read to find."""
    return is_out_of_memory(failure) and str(failure).startswith("Error preparing computation")


def is_unknown_target(failure: BaseException) -> bool:
    return bool(re.search(_UNKNOWN_TARGET, str(failure)))


def is_sharded_already(failure: BaseException) -> bool:
    return "Existing annotation must be cleared first" in str(failure)


def is_still_being_computed(failure: BaseException) -> bool:
    return "Data does not present on any device" in str(failure)


def has_several_buffers(failure: BaseException) -> bool:
    return "handle must be PjRtData" in str(failure)


def has_no_memory_statistics(failure: BaseException) -> bool:
    return "GetAllocatorStats" in str(failure)


def reason(text: str) -> str:
    """Returns `text` without what surrounds the reason. The first line has no final stop."""
    text = re.split(_TRACES, text)[0]
    # Where the failed condition is all that there is, it stays.
    lines = (re.sub(_NOISE, "", re.sub(_CODE, "", text)).strip() or text.strip()).splitlines()
    first, *rest = filter(str.strip, lines or ["no reason was given"])
    return "\n".join([first.strip().rstrip(".:"), *rest])


def execution_error(op: str, failure: BaseException, culprit: str = "") -> StatusError:
    """Returns the error to raise from `failure`. `culprit` names the op that caused it."""
    text, subject = str(failure), culprit or "the pending graph"
    lines = [reason(text), *getattr(failure, "__notes__", ())]
    first, newline, rest = "\n".join(lines).partition("\n")
    detail = f"XLA could not run {subject}: {first}.{newline}{rest}"
    if is_out_of_memory(failure):  # torch_xla strips the code.
        if asked := re.search(_BYTES, first):
            size = f"{int(asked[1]) / 2**30:,.2f} GiB ({asked[1]} bytes)"
            detail = f"out of memory: {subject} asked for {size}.{newline}{rest}"
        code = StatusCode.RESOURCE_EXHAUSTED
        builtin = (
            _OutOfMemoryValueError if isinstance(failure, ValueError) else torch.OutOfMemoryError
        )
        return python_error(op, f"{detail}\n{ADVICE}", code, builtin)
    if _MIXED_PINNING in text:
        detail = (
            "expected the graph's collectives to agree in `pin_layout`. torch.distributed never "
            "pins, so give those of `xla_model` `pin_layout=False`, or sync between the two."
        )
    code = StatusCode[found[1]] if (found := re.search(_CODE, text)) else StatusCode.UNKNOWN
    return python_error(
        op, detail, code, ValueError if isinstance(failure, ValueError) else RuntimeError
    )


def cause_of(op: str, failure: BaseException) -> str:
    """Returns the words in which a later error quotes this one."""
    return str(execution_error(op, failure)).partition(": ")[2].removesuffix(f"\n{ADVICE}")


def is_the_devices_own(failure: BaseException) -> bool:
    """Whether an op has failed for want of the device's memory, as an upload can."""
    is_raw = isinstance(failure, XLA_ERRORS) and not isinstance(failure, StatusError)
    return (
        is_raw and bool(re.search(_DEVICE_IS_FULL, str(failure))) and not is_interruption(failure)
    )
