"""Hooks that higher layers put around each run of a graph. See Note [Running a graph].

A hook is installed only while it has something to do, since no run takes the fast path meanwhile.
"""

import contextlib
import dataclasses
import enum
import threading
from collections.abc import Callable, Iterator, Sequence

import torch

from .. import _C
from .graphs import Graph


@dataclasses.dataclass(slots=True)
class Run:
    """One request to compute tensors."""

    # Its name in errors: "sync", "read", "wait_device_ops" or "compile". With the last,
    # torch.compile compiles `tensors`, or if there are none, runs a graph that it has compiled.
    kind: str
    tensors: Sequence[torch.Tensor] | None  # What it computes, or None for every live tensor.
    device: torch.device
    # What a hook adds here is called with the graph, just before that runs.
    on_graph: list[Callable[[Graph], object]] = dataclasses.field(default_factory=list)

    @property
    def ends_step(self) -> bool:
        return self.tensors is None


class Stage(enum.IntEnum):
    """The order of hooks, from the outermost."""

    REPORT = enum.auto()  # Raises, after the run, an error that was put aside during it.
    REFUSE = enum.auto()  # Stops a graph that cannot run.
    OBSERVE = enum.auto()


# A hook is called before the run. It may return a context manager for the run to take place in.
Hook = Callable[[Run], contextlib.AbstractContextManager[None] | None]
installed: dict[Hook, Stage] = {}  # Each change replaces it, so that no reader needs the lock.
_lock = threading.RLock()


def switch(stage: Stage, hook: Hook, is_on: bool) -> None:
    global installed
    with _lock:
        if is_on != (hook in installed):
            changed = [*installed.items(), (hook, stage)]
            changed.sort(key=lambda pair: pair[1])
            installed = {each: its_stage for each, its_stage in changed if is_on or each != hook}
            _C.set_has_hooks(bool(installed))


@contextlib.contextmanager
def checking_reads(check: Callable[[Run], None]) -> Iterator[None]:
    """Calls `check`, which may raise, before each read that this thread makes in the block."""
    thread = threading.get_ident()

    def hook(run: Run) -> None:
        if run.kind == "read" and run.tensors and threading.get_ident() == thread:
            check(run)

    try:
        switch(Stage.REFUSE, hook, True)
        yield
    finally:
        switch(Stage.REFUSE, hook, False)
