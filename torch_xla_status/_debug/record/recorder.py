"""A thread's record of its step: what happens at each op, and around each run of a graph."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from ... import _C
from ..._errors import StatusError
from ..._errors.user_lines import calling_functional
from ..._ops._core.records import Record, record_of
from ..._xla import xlac
from ..._xla.cuts import is_being_captured
from ..checking import nans
from ..checking.ledger import Ledger
from ..checking.scopes import Scope, Scopes
from . import running as graphs
from .places import Place, Places, Steps
from .trail import Node, Repeat, Trail, inner

_MOST_OPS = 1 << 18  # In a step that never syncs. Beyond it, the trail starts again.

# Takes an op's outputs and arguments, which the kernel converts only if it is given one.
WithArguments = Callable[[Any, Any], None] | None


def _nothing(outputs: Any, args: Any) -> None:
    pass


class Comparer(Protocol):
    def before(self, record: Record, args: Sequence[Any]) -> None: ...
    def after(self, record: Record, place: Place, outputs: Any, args: Sequence[Any]) -> None: ...
    def skip(self, record: Record, reason: str) -> None: ...


class Explainer(Protocol):
    def note_new_path(self) -> None: ...
    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None: ...
    def running(
        self, op: str, tensors: Sequence[Tensor] | None
    ) -> contextlib.AbstractContextManager[None]: ...


class Recorder:
    def __init__(self, steps: Steps) -> None:
        self.scopes = Scopes()
        self.comparers: list[Comparer] = []
        self.explainer: Explainer | None = None
        self.trail = Trail()
        self.places = Places(steps)
        self._paused = False
        self._announced: Record | None = None
        self._seed: int | None = None
        self._op_has_read = False

    @classmethod
    def of_this_thread(cls, steps: Steps) -> "Recorder":
        _C.set_observer(recorder := current() or cls(steps))
        return recorder

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Our own ops are not observed."""
        was_busy, self.trail.tally.is_paused = self._busy, True
        try:
            yield
        finally:
            self.trail.tally.is_paused = was_busy

    @property
    def _busy(self) -> bool:
        return self.trail.tally.is_paused

    @property
    def keeps_a_trail(self) -> bool:
        """explain() alone needs none, and must change no graph."""
        return self.trail.tally.is_on

    def set_explainer(self, explainer: Explainer | None) -> None:
        self.explainer = explainer
        trace = self.trail.tally.trace
        trace.is_on = explainer is not None
        trace.take(0)
        trace.forget_paths()
        self.drop_finished()

    def choose_detail(self) -> None:
        """Only a search for NaN and a comparison need every op."""
        needs_all = self.comparers or any(scope.nans for scope in self.scopes)
        self.trail.tally.is_on = True
        self.trail.set_brief(not (needs_all or self._paused))

    def note_new_path(self) -> None:
        if self.explainer:
            self.explainer.note_new_path()

    # The kernel calls these two, and then any function that they return. A call for which there is
    # none may be left out from then on.

    def announce(self, name: str) -> WithArguments:
        if self._busy or self._paused:
            return None
        record = self._announced = record_of(name)
        if torch.Tag.nondeterministic_seeded in record.op.tags and self.scopes.wants_nans():
            self._seed = xlac.random_state()
        checks = record.values is not None and record.layer == _C.Layer.ENTRY
        if not (checks or self.comparers):
            return None
        return functools.partial(self._before, record, self.places.here(), checks)

    def observe(
        self, name: str, outputs: list[Tensor], inputs: list[Tensor], repeat: Repeat, size: float
    ) -> WithArguments:
        record, announced, self._announced = record_of(name), self._announced, None
        if record.reads and (not inputs or (inputs[0] is outputs[0] and len(inputs) == 1)):
            self.trail.cut(outputs[0])  # It came from the host.
            return None
        if record.is_plumbing and self.trail.tally.is_brief:
            return None  # It cannot fail, and a copy's node would keep its source on the host.
        place = self.note(record.name, outputs, inputs, repeat, size)
        if place is None:
            for comparer in self.comparers:
                comparer.skip(record, "since they are traced on placeholders or on one shard")
            return _nothing
        checks = record.values is not None and record.layer != _C.Layer.ENTRY
        if record.values_after:
            checks = announced is not None and announced.op is record.values_after
        if not (record.values or self.comparers):
            return None
        return functools.partial(self._after, record, place, checks)

    def note(
        self, op: str, outputs: list[Tensor], inputs: list[Tensor], repeat: Repeat, size: float = 0
    ) -> Place | None:
        """Adds an op to the trail. Returns its place, if its values can be checked."""
        scopes = self.scopes.open()
        if self._busy or self._paused or not (scopes or self.comparers):
            return None
        if self.trail.tally.length > _MOST_OPS:
            self.trail.clear()
        node = Node(0, op, self.places.here(), repeat, [], self._seed, self._op_has_read)
        self._seed, self._op_has_read = None, False
        keep = None
        for scope in scopes:
            keep = nans.leaf if scope.nans else keep
        if self.trail.add(node, outputs, inputs, size, keep):
            self.scopes.warn_of_gap("the ops in a region of manual sharding")
            return None
        return node.place

    def _before(self, record: Record, place: Place, checks: bool, _: Any, args: Any) -> None:
        if is_being_captured():
            return
        if checks:
            self._check(record, place, [], args)
        with self.working():
            for comparer in self.comparers:
                comparer.before(record, args)

    def _after(self, record: Record, place: Place, checks: bool, outputs: Any, args: Any) -> None:
        if is_being_captured():
            for comparer in self.comparers:
                comparer.skip(record, "since they are inside `torch.compile` or a loop")
            return
        if checks:
            self._check(record, place, outputs, args)
        with self.working():
            for comparer in self.comparers:
                comparer.after(record, place, outputs, args)

    def _check(self, record: Record, place: Place, outputs: Any, args: Any) -> None:
        op = record.name_under(calling_functional())
        tensors = list(filter(xlac.is_xla_tensor, torch.utils._pytree.tree_leaves((outputs, args))))
        if any(map(xlac.is_dynamic, tensors)):
            return self.scopes.warn_of_gap("the values of tensors with dynamic shapes")
        device = tensors[0].device
        for scope in self.scopes.open()[-1:]:
            ledger = scope.ledgers.setdefault(device, Ledger())
            with self.working():
                for check in record.values(outputs, *args) if record.values else ():
                    ledger.add(op, place, check, device)
            if xlac.is_eager() and self.scopes.is_piling_up():
                self._read(self.scopes.take_ledgers(is_sync=False), [])

    @contextlib.contextmanager
    def running(self, op: str, tensors: Sequence[Tensor] | None) -> Iterator[None]:
        """Stands around a run of the graph of `tensors`, or of every live tensor for None."""
        if self._busy or (tensors is not None and (self._paused or not self.scopes)):
            yield
            return
        is_sync, in_a_fallback = tensors is None, _C.observed_depth() > 1
        self._op_has_read = in_a_fallback
        if not is_sync and xlac.rank_among_several() and not self.scopes.is_piling_up():
            yield  # What we did at one rank's read would set its next graph apart.
            return
        with self.working():
            read = list(map(inner, tensors or ()))
            device = read[0].device if read else torch.device(xlac.default_device())
            watches = []
            if is_sync and any(scope.nans for scope in self.scopes):
                watches = [nans.Watch.of_what_is_kept(self.trail, device, donates=True)]
            elif op == "read" and not in_a_fallback and self.scopes.wants_nans():
                watches = [nans.Watch(self.trail, read)]
            ledgers = self.scopes.take_ledgers(is_sync)
            roots = self.trail.pending(device) if is_sync else list(read)
            largest, had_ops = self.trail.largest, self.trail.tally.length > 0
            with self._running(op, device, roots, ledgers, watches, is_sync):
                yield
            if is_sync:
                self.trail.tally.confirm()
                self.trail.clear()
                self._paused = False
                self.choose_detail()
                if had_ops:
                    self.places.steps.after_sync()
            else:
                self.trail.tally.restart_wiring()
                for tensor in read if watches else ():
                    self.trail.cut(tensor)
        with graphs.naming_the_op(op, largest):
            self._read(ledgers, watches)

    @contextlib.contextmanager
    def _running(
        self,
        op: str,
        device: torch.device,
        roots: list[Tensor],
        ledgers: list[tuple[Scope, Ledger]],
        watches: list[nans.Watch],
        is_sync: bool,
    ) -> Iterator[None]:
        """Makes one graph serve the program's tensors and our tests of them."""
        tests: list[Ledger | nans.Watch] = [*(ledger for _, ledger in ledgers), *watches]
        tests = [test for test in tests if test.tensors and test.tensors[0].device == device]
        roots += (tensor for test in tests for tensor in test.tensors)
        roots[:] = xlac.pending([tensor for tensor in roots if tensor.device == device])
        if not roots or xlac.is_eager() or not xlac.execution_is_allowed():
            yield
            return
        try:
            with graphs.running(op, self.trail, roots) as marker:
                if not is_sync:
                    xlac.run_together([*roots, marker])
                yield
                # A failure of the run, such as out of memory, shows only at this transfer.
                values = iter(xlac.fetch([*(t for test in tests for t in test.tensors), marker]))
        except StatusError:
            for test in tests:
                test.drop()
            raise
        for test in tests:
            test.tensors = [next(values) for _ in test.tensors]

    def _read(self, ledgers: list[tuple[Scope, Ledger]], watches: list[nans.Watch]) -> None:
        """Reads the tests, and raises the first failure of the code that is running."""
        mine = list(self.scopes.mine())
        with self.working():
            for scope, ledger in ledgers:
                scope.failures += filter(None, [ledger.read()])
            failures = [failure for scope in mine for failure in scope.failures]
            failures = failures or list(filter(None, (watch.read() for watch in watches)))
        for scope in mine:
            scope.failures = []
        self.drop_finished()
        if failures:
            error = min(failures, key=lambda failure: failure.moment).error
            if rank := xlac.rank_among_several():
                print(f"[{rank}] StatusError: {error}", file=sys.stderr, flush=True)
            raise error

    def settle(self, looks_for_nans: bool) -> None:
        """Runs and reads the tests so far, without a sync."""
        watches, waits = [], False
        with self.working():
            kept = self.trail.live() if looks_for_nans and not self._paused else []
            for device in {tensor.device for tensor in kept}:
                if graphs.may_run_now(self.trail.pending(device)):
                    watches.append(nans.Watch.of_what_is_kept(self.trail, device, donates=False))
                    self._compute([*self.trail.pending(device), *watches[-1].tensors])
                else:
                    waits = True
            ledgers = self.scopes.take_ledgers(is_sync=False)
        for scope in self.scopes.mine():
            scope.nans = scope.nans and (scope.is_open or waits)
        with graphs.naming_the_op("read", self.trail.largest):
            self._read(ledgers, watches)

    def _compute(self, roots: list[Tensor]) -> None:
        """The sync that follows then has nothing left to do."""
        if roots := xlac.pending(roots):
            with graphs.running("read", self.trail, roots) as marker:
                xlac.run_together([*roots, marker])

    def close(self, scope: Scope, settles: bool) -> None:
        scope.is_open = False
        try:
            if settles:
                self.settle(looks_for_nans=scope.nans)
            else:
                scope.ledgers, scope.failures, scope.nans = {}, [], False
        finally:
            scope.frame = None
            self.drop_finished()

    def drop_finished(self) -> None:
        self.scopes.drop_finished(has_ops=self.trail.tally.length > 0)
        if not (self.scopes or self.comparers) and current() is self:
            self.trail.tally.is_on = self._paused = False
            self.trail.clear()
            if not self.explainer:
                _C.set_observer(None)

    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        self.places.steps.after_optimizer(optimizer)
        if self.explainer:
            self.explainer.after_optimizer(optimizer)
        if self.keeps_a_trail and xlac.is_eager():  # No sync will end the step.
            try:
                self.settle(self.scopes.wants_nans())
            finally:
                self.trail.clear()

    def discard(self) -> None:
        """The pending work has been thrown away."""
        self.trail.clear()
        for scope in self.scopes:
            scope.ledgers = {}

    def pause(self) -> None:
        """Ops on placeholders must never run, so nothing is checked until the next sync."""
        if self.keeps_a_trail and not (self._paused or self._busy):
            self.settle(looks_for_nans=False)
            self.scopes.warn_of_gap(
                "the ops between a `scan`, or other tracing on placeholders, and a sync"
            )
            self._paused = True
            self.choose_detail()

    def note_compiled_graph(self) -> None:
        self.scopes.warn_of_gap("the ops inside `torch.compile`")


def current() -> Recorder | None:
    return _C.get_observer()
