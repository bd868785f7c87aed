"""TORCH_XLA_STATUS_SKIP, which leaves the ops that it names wholly to stock."""

import difflib
import os
import re
from collections.abc import Iterable

VARIABLE = "TORCH_XLA_STATUS_SKIP"
SKIPPED = sorted(set(re.findall(r"[^,\s]+", os.environ.get(VARIABLE, ""))))

# What tells an op's other forms from the op: its inner, in-place and backward ones.
_FORMS = re.compile(
    r"^_+|^native_|_with_indices|_(forward|backward)(_data|_only)?|_legit|_interface|_helper|_+$"
)


def family(name: str) -> str:
    """Returns "max_pool2d" for "aten::max_pool2d_with_indices_backward.grad_input"."""
    if "::" in name:
        name = name.partition("::")[2].partition(".")[0]
    return _FORMS.sub("", _FORMS.sub("", name.replace(".", "_")))


def check_names(known: Iterable[str]) -> None:
    families = {*known, "custom_call"}
    for name in SKIPPED:
        if family(name) not in families:
            close = difflib.get_close_matches(family(name), families, 1)
            advice = f"Did you mean `{close[0]}`?" if close else "docs/ops.md lists them."
            raise ValueError(
                f"{VARIABLE}: expected the names of ops that the extension handles, got `{name}`. "
                + advice
            )
