"""Runs a script as `python script.py` would, with the extension on in every process."""

import contextlib
import dataclasses
import functools
import os
import runpy
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch_xla._internal import pjrt

from .._debug.checking import checked
from .._debug.comparing import Comparer
from .._debug.explaining import explain
from .._debug.places import Steps
from .progress import Progress

# A script without an optimizer has no steps to count.
_MOST_COMPARED_CALLS = 20_000


@dataclasses.dataclass(frozen=True)
class Tools:
    checked: bool = False
    nans: bool = False
    compared_steps: int = 0
    explain: bool = False


@functools.cache
def _check_new_threads(nans: bool) -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_checked(thread: threading.Thread) -> None:
        thread.run = checked(nans=nans)(thread.run)  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_checked  # type: ignore[method-assign, assignment]


@contextlib.contextmanager
def _comparing_first(steps: int) -> Iterator[None]:
    comparer, progress, taken, thread = Comparer(), Progress(), Steps(), threading.current_thread()

    def finish() -> None:
        if comparer.report._compared:
            print(comparer.report, file=sys.stderr, flush=True)

    def after_each() -> None:
        count = comparer.report._compared
        progress.show(f"comparing the first {steps} steps: {count} calls so far")
        if count >= _MOST_COMPARED_CALLS:
            stack.close()

    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not torch.compiler.is_compiling() and threading.current_thread() is thread:
            taken.after_optimizer(optimizer)
            if taken.number > steps:
                stack.close()

    comparer.after_each = after_each
    with register_optimizer_step_post_hook(after_step), contextlib.ExitStack() as stack:
        stack.callback(finish)
        stack.enter_context(comparer.watching())
        yield


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    """Reports on a run that is interrupted too. A process that only launches others is silent."""
    report = None
    try:
        with explain() as report:
            yield
    finally:
        if report and (report._runs or report._eager_compiles or report.findings):
            print(report, file=sys.stderr, flush=True)


def _call(tools: Tools, function: Callable[..., Any], *args: Any) -> Any:
    with contextlib.ExitStack() as stack:
        if tools.checked:
            _check_new_threads(tools.nans)
            stack.enter_context(checked(nans=tools.nans))
        if tools.explain:
            stack.enter_context(_explaining())
        if tools.compared_steps:
            stack.enter_context(_comparing_first(tools.compared_steps))
        return function(*args)


def run(script: str, args: list[str], tools: Tools) -> int:
    if not os.path.exists(script):
        print(f"torch_xla_status: cannot open {script!r}: no such file", file=sys.stderr)
        return 2
    stock_spawn = pjrt.spawn

    def spawn(fn: Callable[..., Any], *rest: Any, **options: Any) -> Any:
        # Unpickling _call is what imports the extension in the new process.
        return stock_spawn(functools.partial(_call, tools, fn), *rest, **options)

    pjrt.spawn = spawn  # Both torch_xla.launch and xla_multiprocessing.spawn end here.
    sys.argv = [script, *args]
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    _call(tools, runpy.run_path, script, None, "__main__")
    return 0
