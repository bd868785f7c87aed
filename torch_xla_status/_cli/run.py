"""Runs a script as `python script.py` would, with the extension on in every process."""

import atexit
import contextlib
import dataclasses
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.hooks import RemovableHandle
from torch_xla._internal import pjrt

from .. import _C
from .._debug.checking.block import checked
from .._debug.comparing.comparer import Comparer
from .._debug.explaining.block import explain
from .._debug.observing import threads
from .._debug.observing.places import Steps
from .._debug.profiling.block import profile
from .._xla import features
from .._xla.features import Feature
from .._xla.patches import Function, patch
from . import script, tracebacks
from .progress import Progress

# A script without an optimizer has no steps to count.
_MOST_COMPARED_CALLS = 20_000


@dataclasses.dataclass(frozen=True)
class Tools:
    checked: bool = False
    nans: bool = False
    compared_steps: int = 0
    explain: bool = False
    profiled_steps: int = 0


def _is_running_in(thread: threading.Thread) -> bool:
    return not torch.compiler.is_compiling() and threading.current_thread() is thread


def _after_each_step(tell: Callable[[int], None]) -> RemovableHandle:
    """Tells how many steps this thread's optimizers have ended."""
    steps, thread = Steps(), threading.current_thread()

    def after_optimizer(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if _is_running_in(thread):
            steps.after_optimizer(optimizer)
            tell(steps.number - 1)

    return register_optimizer_step_post_hook(after_optimizer)


@contextlib.contextmanager
def _comparing_first(steps: int) -> Iterator[None]:
    comparer, progress = Comparer(), Progress()

    def finish() -> None:
        if comparer.report._compared:
            print(comparer.report, file=sys.stderr, flush=True)

    def after_each() -> None:
        count = comparer.report._compared
        progress.show(f"comparing the first {steps} steps: {count} calls so far")
        if count >= _MOST_COMPARED_CALLS:
            stack.close()

    def after_step(taken: int) -> None:
        if taken >= steps:
            stack.close()

    comparer.after_each = after_each
    with _after_each_step(after_step), contextlib.ExitStack() as stack:
        stack.callback(finish)
        stack.enter_context(comparer.watching())
        yield


@contextlib.contextmanager
def _profiling_first(steps: int) -> Iterator[None]:
    """Ends after the sync that follows the last of those steps, as the next module is called."""
    thread = threading.current_thread()
    graphs_before_it: list[int] = []

    def finish() -> None:
        if report.graphs:
            print(report, file=sys.stderr, flush=True)

    def after_step(taken: int) -> None:
        if taken > steps:  # The program calls no module, or never syncs.
            stack.close()
        elif taken == steps:
            graphs_before_it.append(report.graphs)
            stack.enter_context(register_module_forward_pre_hook(before_module))

    def before_module(*_: Any) -> None:
        if _is_running_in(thread) and report.graphs > graphs_before_it[0]:
            stack.close()

    with _after_each_step(after_step), contextlib.ExitStack() as stack:
        block = profile()
        report = block.__enter__()
        stack.callback(finish)  # It comes after the block's end.
        stack.push(block)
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


def _before_termination(report: Callable[[], None]) -> None:
    """Reports at SIGTERM, as from `timeout`, and then dies of it as the script would have."""
    process = os.getpid()

    def handle(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            if os.getpid() == process:  # A forked child has the handler too.
                report()
        finally:
            signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handle)


def _call(tools: Tools, function: Callable[..., Any], *args: Any) -> Any:
    _command.tools = tools
    features.add_users(Feature.EXTENSION, 0)  # Installs the patch below, which was declared late.
    with contextlib.ExitStack() as stack:
        if tools.checked:
            stack.enter_context(checked(nans=tools.nans))
        reports = stack.enter_context(contextlib.ExitStack())
        if tools.explain:
            reports.enter_context(_explaining())
        if tools.compared_steps:
            reports.enter_context(_comparing_first(tools.compared_steps))
        if tools.profiled_steps:
            reports.enter_context(_profiling_first(tools.profiled_steps))
        if tools.explain or tools.compared_steps or tools.profiled_steps:
            _before_termination(reports.close)
        return function(*args)


@dataclasses.dataclass
class _Command:
    tools: Tools | None = None  # None unless the program was started by `run`.
    has_launched: bool = False


_command = _Command()


def _is_under_run(*args: Any, **kwargs: Any) -> bool:
    return _command.tools is not None


# Both torch_xla.launch and xla_multiprocessing.spawn end here.
@patch(pjrt, "spawn", when=_is_under_run, used_by=[Feature.EXTENSION, Feature.TOOLS])
def spawn(stock: Function, fn: Function, *rest: Any, **options: Any) -> Any:
    _command.has_launched = True
    # Unpickling _call is what imports the extension in the new process.
    return stock(functools.partial(_call, _command.tools or Tools(), fn), *rest, **options)


def _checks_of_new_threads() -> threads.Wrapper | None:
    tools = _command.tools
    return checked(nans=tools.nans) if tools and tools.checked else None


threads.inherited.append(_checks_of_new_threads)


def _say_if_unused(program: str) -> None:
    if not (_C.tracked_count() or _command.has_launched):
        print(
            f"torch_xla_status: {program} put no tensor on the xla device. Name it, as in "
            '`model.to("xla")`: `torch.accelerator` and `torch.cuda` do not find it.',
            file=sys.stderr,
        )


def run(program: str, is_module: bool, args: list[str], tools: Tools) -> int:
    if not (is_module or program == "-" or os.path.exists(program)):
        print(f"torch_xla_status: cannot open {program!r}: no such file", file=sys.stderr)
        return 2
    try:
        _call(tools, script.run_module if is_module else script.run_path, program, args)
    except Exception as error:
        tracebacks.show(error)
        return 1
    except SystemExit as end:
        if end.code:
            raise
    atexit.register(_say_if_unused, program)  # By then, the script's threads have ended too.
    return 0
