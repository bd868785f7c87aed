"""Finds the line of the user's program that is running."""

import functools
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


@functools.lru_cache(maxsize=4096)
def owner_of(file: str) -> str:
    if file.startswith(_FRAMEWORK):
        return "framework"
    return "library" if file.startswith(_INSTALLED) or "-packages" + os.sep in file else "user"


def user_line(frame: Any = None) -> Line | None:
    """Returns the innermost line outside installed libraries, or else outside the framework."""
    frame, found = frame or sys._getframe(1), None
    while frame:
        owner = owner_of(frame.f_code.co_filename)
        if owner == "user":
            found = frame
            break
        if owner == "library":
            found = found or frame
        frame = frame.f_back
    return Line(found.f_code.co_filename, found.f_lineno) if found else None


def calling_functional() -> str:
    """Returns the name of the torch.nn.functional function that made the call in progress."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("torch_xla_status."):
        frame = frame.f_back
    is_functional = frame and frame.f_globals.get("__name__") == "torch.nn.functional"
    return frame.f_code.co_name if is_functional else ""
