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
    if "-packages" + os.sep in file:
        return "python" if file.endswith("typing_extensions.py") else "library"
    return "python" if file.startswith(_INSTALLED) else "user"


def user_and_library_lines(frame: Any) -> tuple[Line | None, Line | None]:
    """Returns `user_line()`, and the innermost line of a library that it has called."""
    library = None
    while frame and (owner := owner_of(frame.f_code.co_filename)) != "user":
        if owner == "library" and not library:
            library = Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return (Line(frame.f_code.co_filename, frame.f_lineno), library) if frame else (library, None)


def user_line(frame: Any = None) -> Line | None:
    """Returns the innermost line outside installed libraries, or else outside the framework."""
    return user_and_library_lines(frame or sys._getframe(1))[0]


def calling_functional() -> str:
    """Returns the name of the torch.nn.functional function that made the call in progress."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("torch_xla_status."):
        frame = frame.f_back
    is_functional = frame and frame.f_globals.get("__name__") == "torch.nn.functional"
    return frame.f_code.co_name if is_functional else ""
