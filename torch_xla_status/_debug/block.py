"""A checked() block: what it does at each op, and around each run of a graph."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .. import _C
from .._errors.user_lines import Line, calling_functional, user_line
from .._ops.records import Record, ValueRule, record_of
from .._runtime import xlac
from .ledger import Ledger
from .nans import first_nan
from .trail import Trail, salt

_MOST_EAGER_CHECKS = 256
_MOST_FORWARD_LINES = 1 << 16


class _Place(NamedTuple):
    line: Line | None
    backward_of: str = ""

    def __str__(self) -> str:
        where = f"at {self.line}" if self.line else "at an unknown line"
        return (
            f"in {self.backward_of}, the backward of the op {where}" if self.backward_of else where
        )


class Block:
    def __init__(self) -> None:
        self.nans = False
        self.trail = Trail()
        self._ledger: Ledger | None = None  # Making one starts the runtime.
        self._busy = False  # Our own ops are not observed.
        self._paused = False
        self._last_op: object = None
        self._forward_lines: collections.OrderedDict[int, Line | None] = collections.OrderedDict()

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        was_busy, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = was_busy

    def _ledger_on(self, device: torch.device) -> Ledger:
        if self._ledger is None:
            self._ledger = Ledger(device)
        return self._ledger

    def _place(self) -> _Place:
        """Autograd numbers its nodes in order, which leads from a backward op to its forward."""
        node: Any = torch._C._current_autograd_node()
        if node:
            return _Place(self._forward_lines.get(node._sequence_nr()), node.name())
        line = user_line()
        self._forward_lines.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        if len(self._forward_lines) > _MOST_FORWARD_LINES:
            self._forward_lines.popitem(last=False)
        return _Place(line)

    def note(
        self, op: str, outputs: list[torch.Tensor], inputs: Sequence[torch.Tensor] = ()
    ) -> _Place | None:
        """Adds an op to the trail. Returns its place, unless ops are not being observed."""
        if self._busy or self._paused:
            return None
        place = self._place()
        if not xlac.is_eager():
            self.trail.add(op, place, outputs, inputs)
        return place

    def observe(
        self, record: Record, outputs: list[torch.Tensor], inputs: Sequence[torch.Tensor]
    ) -> Callable[[Any, Any], None] | None:
        """Notes an op. Returns a function that adds its checks, given outputs and arguments."""
        place = self.note(record.name, outputs, inputs)
        if place is None:
            return None
        last_op, self._last_op = self._last_op, record.op
        chosen: list[ValueRule] = []
        if record.values and record.values_after in (None, last_op):
            chosen.append(record.values)
        if self.nans and outputs and not record.moves_data:
            chosen.append(first_nan)
        if not chosen:
            return None
        op = record.name_under(calling_functional())
        return functools.partial(self._add_checks, op, place, chosen)

    def _add_checks(
        self, op: str, place: _Place, chosen: list[ValueRule], outputs: Any, args: Any
    ) -> None:
        with self._working():
            device = next(filter(xlac.is_xla_tensor, (*outputs, *args))).device
            ledger = self._ledger_on(device)
            for rule in chosen:
                for check in rule(outputs, *args):
                    ledger.add(op, place, check)
        if len(ledger) >= _MOST_EAGER_CHECKS and xlac.is_eager():
            self.settle()

    @contextlib.contextmanager
    def running(self, op: str, tensors: Sequence[torch.Tensor] | None) -> Iterator[None]:
        """Stands around a run of the graph of `tensors`, or of every live tensor for None."""
        if self._busy or (tensors is not None and self._paused):
            yield
            return
        with self._working():
            roots = xlac.pending(self.trail.live() if tensors is None else tensors)
            if self._ledger:
                roots += xlac.pending(self._ledger.tensors)
            if roots and not xlac.is_eager():
                digest = self.trail.digest(roots)
                self.trail.compile_first(op, roots, digest)
                self.trail.note_largest()
                self.trail.forget_dead()
                roots.append(salt(self._ledger_on(roots[0].device).blank[0], digest))
                if tensors is not None:  # One graph serves the read and the checks.
                    xlac.run_together(roots)
            if tensors is None:
                self.trail.clear()
                self._paused = False
            yield
        self.settle()

    def settle(self) -> None:
        """Reads the checks made so far, and raises the first that failed."""
        with self._working():
            error = self._ledger.settle() if self._ledger else None
        if error:
            raise error

    def discard(self) -> None:
        self.trail.clear()
        self._ledger = None

    def pause(self) -> None:
        """Ops on placeholders must never run, so nothing is checked until the next sync."""
        self.settle()
        self._paused = True


def current() -> Block | None:
    return _C.get_observer()


def observe(
    name: str, outputs: list[torch.Tensor], inputs: Sequence[torch.Tensor]
) -> Callable[[Any, Any], None] | None:
    block = current()
    return block.observe(record_of(name), outputs, inputs) if block else None


def note(op: str, outputs: list[torch.Tensor]) -> None:
    """Shows checked() a node that did not come through the dispatcher."""
    if block := current():
        block.note(op, outputs)


@contextlib.contextmanager
def checked(*, nans: bool = False) -> Iterator[None]:
    """Checks indices, labels, divisors, probabilities and matrices in this thread's xla ops.

    The checks run on the device, in the graph. The first that fails raises StatusError at the next
    sync or read, or on leaving the block. It also serves as a decorator.

    Args:
        nans: Also find the first op, forward or backward, that makes NaN of inputs without any.
    """
    outer = current()
    block = outer or Block()
    outer_nans, block.nans = block.nans, block.nans or nans
    _C.set_observer(block)
    try:
        yield
    except SystemExit:
        block.settle()
        raise
    else:
        block.settle()
    finally:
        block.nans = outer_nans
        _C.set_observer(outer)
        if outer is None:
            block.discard()
