"""Runs a script as `python script.py` would, with the extension on in every process."""

import contextlib
import functools
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

from torch_xla._internal import pjrt

from .._debug.block import checked


def _call(is_checked: bool, nans: bool, function: Callable[..., Any], *args: Any) -> Any:
    with checked(nans=nans) if is_checked else contextlib.nullcontext():
        return function(*args)


def run(script: str, args: list[str], is_checked: bool, nans: bool) -> int:
    if not os.path.exists(script):
        print(f"torch_xla_status: cannot open {script!r}: no such file", file=sys.stderr)
        return 2
    stock_spawn = pjrt.spawn

    def spawn(fn: Callable[..., Any], *rest: Any, **options: Any) -> Any:
        # Unpickling _call is what imports the extension in the new process.
        return stock_spawn(functools.partial(_call, is_checked, nans, fn), *rest, **options)

    pjrt.spawn = spawn  # Both torch_xla.launch and xla_multiprocessing.spawn end here.
    sys.argv = [script, *args]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    _call(is_checked, nans, runpy.run_path, script, None, "__main__")
    return 0
