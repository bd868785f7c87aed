"""The interface between a tool and the Observer. See Note [Observing ops]."""

import contextlib
import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ..._C import Detail
from ..._execution.hooks import Run
from ..._ops._core.records import Record
from .places import Place


class ObservedOp(NamedTuple):
    record: Record
    place: Place
    args: tuple[Any, ...]
    outputs: list[Tensor]  # Empty before the op has run.


# Converting an op's arguments to Python is slow, so a listener asks for them by returning one.
OpCallback = Callable[[ObservedOp], None]


class Event(enum.Enum):
    SHARD = enum.auto()  # An op works on one shard, in a region of manual sharding.
    PLACEHOLDERS = enum.auto()  # From here to the next sync, ops may have no values.
    COMPILED = enum.auto()  # A graph of torch.compile runs, whose ops are not seen.
    DISCARDED = enum.auto()  # The pending work has been thrown away.
    AUTOMATIC_SYNC = enum.auto()  # A step is about to be ended for the program.
    EAGER_STEP = enum.auto()  # A step ends that no sync will end.


class Probe(Protocol):
    """Tensors of a tool's own, which a run computes beside the program's and brings to the host."""

    tensors: list[Tensor]

    def drop(self) -> None: ...


class ProbeRequest(NamedTuple):
    probes: Sequence[Probe]
    read: Callable[[], None]  # It is called after the run, and may raise what it finds.


class Listener:
    """A tool overrides what it needs, and is given to `Observer.add()`."""

    logs_calls = False  # It needs a log of the calls between two runs, without their tensors.
    labels = False  # It implements `label()`.
    computes_each_op = False

    def label(self, op: str) -> str:
        """Returns the text to attach to the nodes of the op that is about to run."""
        return ""

    def detail(self) -> Detail:
        """Returns how much of the tape it needs. Without any, the graphs stay as they are."""
        return Detail.NONE

    def is_active(self) -> bool:
        """Whether it applies to the running code. A suspended generator's block does not."""
        return self.detail() != Detail.NONE

    def replays(self) -> bool:
        """Whether it may run that code's ops again, and so needs their inputs and seeds."""
        return False

    def before_op(self, record: Record) -> OpCallback | None:
        """Is called before a composite op, and before one that is random or in place."""

    def after_op(self, record: Record) -> OpCallback | None:
        """Is called after an op. If all return None, a brief tape may skip that op later."""

    def on_missed_op(self, record: Record, reason: str) -> None:
        """Is called for an op whose values cannot be read."""

    def on_new_call_sequence(self) -> None:
        """Is called when the call log holds a sequence of calls that it has not held before."""

    def on_event(self, event: Event) -> None: ...

    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None: ...

    def around_run(self, run: Run) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def request_probes(self, run: Run) -> ProbeRequest | None:
        """Returns the probes that a sync or a read is to compute for this listener."""
