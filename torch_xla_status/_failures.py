"""Words XLA's compile and run failures."""

import re

from ._errors import StatusCode, StatusError, python_error

# torch_xla raises some of XLA's statuses as ValueError.
XLA_ERRORS = (RuntimeError, ValueError)

_OUT_OF_MEMORY = re.compile(r"(?:[Oo]ut of memory|[Aa]llocat)\D*(\d+) bytes")
_CODE = re.compile(rf"\b({'|'.join(code.name for code in StatusCode)}): ")
# What stands around the reason: wrappers, failed conditions and C++ locations.
_NOISE = re.compile(
    r"^Error while lowering.*|XLA builder error: |Error dispatching computation: "
    r"|Bad StatusOr access: |RET_CHECK failure \(\S+\) |Check failed: .*?(?:: |$)"
    r"|\S+\.(?:cc|cpp|h):\d+ ?:? ?|\(at \S+|^Error: |^Frames:|during context \[.*?\]: ",
    re.MULTILINE,
)


def reason(text: str) -> str:
    """Returns the first sentence of `text` that says what went wrong."""
    for line in _NOISE.sub("", _CODE.sub("", text)).splitlines():
        if line := line.strip():
            return line.partition(". ")[0].rstrip(".:")[:400]
    return "no reason was given"


def execution_error(op: str, failure: BaseException, culprit: str = "") -> StatusError:
    """Returns the error to raise from `failure`. `culprit` names the op that caused it."""
    text, subject = str(failure), culprit or "the pending graph"
    if asked := _OUT_OF_MEMORY.search(text):
        size = int(asked[1])
        detail = f"out of memory: {subject} asked for {size / 2**30:,.2f} GiB ({size} bytes)."
        return python_error(op, detail, StatusCode.RESOURCE_EXHAUSTED)
    code = StatusCode[found[1]] if (found := _CODE.search(text)) else StatusCode.UNKNOWN
    builtin = ValueError if isinstance(failure, ValueError) else RuntimeError
    return python_error(op, f"XLA could not run {subject}: {reason(text)}.", code, builtin)
