"""Finds the line of the user's program that is running."""

import linecache
import os
import sys
from typing import Any, NamedTuple

import torch
import torch_xla

_FRAMEWORK = tuple(
    os.path.dirname(file) + os.sep
    for file in (torch.__file__, torch_xla.__file__, os.path.dirname(__file__))
)
_INSTALLED = (os.path.dirname(os.__file__) + os.sep, "<frozen", "<eval_with_key")


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number}" + (f" (`{text}`)" if text else "")


def user_line() -> Line | None:
    """Returns the innermost line outside installed libraries, or else outside the framework."""
    frame: Any = sys._getframe(1)
    in_library = None
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith(_FRAMEWORK):
            if not (file.startswith(_INSTALLED) or "-packages" + os.sep in file):
                return Line(file, frame.f_lineno)
            in_library = in_library or Line(file, frame.f_lineno)
        frame = frame.f_back
    return in_library


def calling_functional() -> str:
    """Returns the name of the torch.nn.functional function that made the call in progress."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("torch_xla_status."):
        frame = frame.f_back
    is_functional = frame and frame.f_globals.get("__name__") == "torch.nn.functional"
    return frame.f_code.co_name if is_functional else ""
