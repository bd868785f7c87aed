"""Words XLA's compile and run failures."""

import re

from .status import StatusCode, StatusError, python_error

# torch_xla raises some of XLA's statuses as ValueError.
XLA_ERRORS = (RuntimeError, ValueError)

_OUT_OF_MEMORY = re.compile(r"(?:[Oo]ut of memory|[Aa]llocat)\D*(\d+) bytes")
_CODE = re.compile(rf"\b({'|'.join(code.name for code in StatusCode)}): ")
# What stands around the reason: wrappers, failed conditions and C++ locations.
_NOISE = re.compile(
    r"^Error while lowering.*|XLA builder error: |Error dispatching computation: "
    r"|Bad StatusOr access: |RET_CHECK failure \(\S+\) |Check failed: .*?(?:: |$)"
    r"|\S+\.(?:cc|cpp|h):\d+ ?:? ?|\(at \S+|^Error: |^Frames:|during context \[.*?\]: "
    r"| in %\S+ = .*\)(?=, but)",
    re.MULTILINE,
)
_INTERNALS = re.compile(
    r"Check failed|CHECK|INTERNAL ASSERT|Error while lowering|\w\.(?:cpp|cc|h)\b|::|StatusOr"
    r"|Cannot infer shape|Value out of range|Shapes (?:must|are)|Invalid (?:type|dimension)"
    r"|XLA|[Dd]imension number|is_dynamic|operation|\bOperand|Duplicate"
)
# PyTorch's name for the op, where ours will stand, and its request for a better message.
_PREAMBLE = re.compile(r"^[\w.]+(?:\(\))? ?: ?|^[\w.]+\(\) | ?\(Could this error message.*")


def reason(text: str) -> str:
    """Returns the first sentence of `text` that says what went wrong."""
    for line in _NOISE.sub("", _CODE.sub("", text)).splitlines():
        if line := line.strip():
            return line.partition(". ")[0].rstrip(".:")[:400]
    return "no reason was given"


def describe_exception(error: BaseException) -> tuple[str, str, bool, bool]:
    """Returns its text, its reason as a sentence, whether it is clear, and whether it must pass."""
    text = re.split(r"\n+(?:Exception raised from|Status Propagation Trace)", str(error))[0].strip()
    sentence = _PREAMBLE.sub("", " ".join(text.split()))
    if "INTERNAL ASSERT" in sentence or "Check failed" in sentence:
        sentence = reason(sentence.rpartition("please report a bug to PyTorch.")[2])
    sentence = (sentence or "the arguments are invalid").rstrip(".") + "."
    is_final = isinstance(error, StatusError) or not isinstance(error, Exception)
    return text, sentence, not _INTERNALS.search(text), is_final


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
