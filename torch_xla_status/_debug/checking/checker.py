"""The listener behind a thread's checked() blocks."""

import sys

from torch.utils import _pytree as pytree

from ..._C import Detail, Layer
from ..._errors.user_lines import calling_functional
from ..._execution import steps
from ..._execution.runs import Run
from ..._ops._core import values
from ..._ops._core.records import Record
from ..._xla import xlac
from ..observing import probing
from ..observing.listener import Call, Event, Listener, OnCall, Probing
from ..observing.observer import Recorder, current
from ..observing.tape import inner
from .error_state import Ledger
from .nans import Watch
from .rollback import Rollback
from .scopes import Scope, Scopes

_GAPS = {
    Event.SHARD: "the ops in a region of manual sharding",
    Event.PLACEHOLDERS: "the ops between a `scan`, or other tracing on placeholders, and a sync",
    Event.COMPILED: "the ops inside `torch.compile`",
}


class Checker(Listener):
    """It listens for as long as a scope is open, or has checks that wait for a sync."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._trail = recorder, recorder.trail
        self._scopes = Scopes()
        self._announced: Record | None = None

    def open(self, scope: Scope) -> None:
        if not self._scopes:  # A failure in the block undoes nothing from before it.
            for device in list(steps.under_way):
                steps.end_step(device)
        self._scopes.append(scope)
        self._recorder.add(self)

    def close(self, scope: Scope, settles: bool) -> None:
        scope.is_open = False
        try:
            if settles:
                self._settle(looks_for_nans=scope.nans)
            else:
                scope.ledgers, scope.failures, scope.nans = {}, [], False
        finally:
            scope.frame = None
            self._drop_finished()

    def detail(self) -> Detail:
        return Detail.FULL if any(scope.nans for scope in self._scopes) else Detail.BRIEF

    def is_following(self) -> bool:
        return bool(self._scopes.open())

    def replays(self) -> bool:
        return self._scopes.wants_nans()

    def before_op(self, record: Record) -> OnCall | None:
        self._announced = record
        return self._check if record.values and record.layer == Layer.ENTRY else None

    def after_op(self, record: Record) -> OnCall | None:
        announced, self._announced = self._announced, None
        if record.values_after and not (announced and announced.op is record.values_after):
            return lambda call: None  # The next such call may be one to check.
        return self._check if record.values and record.layer != Layer.ENTRY else None

    def _check(self, call: Call) -> None:
        op = call.record.name_under(calling_functional())
        tensors = list(filter(xlac.is_xla_tensor, pytree.tree_leaves((call.outputs, call.args))))
        if any(map(xlac.is_dynamic, tensors)):
            return self._scopes.warn_of_gap("the values of tensors with dynamic shapes")
        device = tensors[0].device
        for scope in self._scopes.open()[-1:]:
            ledger = scope.ledgers.setdefault(device, Ledger())
            for check in call.record.value_checks(call.args, call.outputs):
                ledger.add(op, call.place, check, device)
            if xlac.is_eager() and self._scopes.is_piling_up():
                self._read(self._scopes.take_ledgers(is_sync=False), [], [])

    def on_event(self, event: Event) -> None:
        if event == Event.DISCARDED:
            for scope in self._scopes:
                scope.ledgers = {}
        elif event == Event.EAGER_STEP:
            self._settle(self._scopes.wants_nans())
        elif event == Event.PLACEHOLDERS:
            self._settle(looks_for_nans=False)
        if event in _GAPS:
            self._scopes.warn_of_gap(_GAPS[event])

    def probing(self, run: Run) -> Probing | None:
        if not run.ends_step and xlac.rank_among_several() and not self._scopes.is_piling_up():
            return None  # What we did at one rank's read would set its next graph apart.
        watches, watched = [], []
        ledgers = self._scopes.take_ledgers(run.ends_step)
        looks_for_nans = any(scope.nans for scope in self._scopes)
        rollbacks = [Rollback(run.device)] if ledgers or looks_for_nans else []
        if run.ends_step and looks_for_nans:
            donates = not rollbacks[0].keep_inputs()
            watches = [Watch.of_what_is_kept(self._trail, run.device, donates)]
        elif run.ends_step and ledgers:
            rollbacks[0].leave_to_the_graph([ledger for _, ledger in ledgers])
        elif run.op == "read" and not probing.is_in_a_fallback() and self._scopes.wants_nans():
            watched = list(map(inner, run.tensors or ()))
            watches = [Watch(self._trail, watched)]

        def read() -> None:
            for tensor in watched:
                self._trail.cut(tensor)
            self._read(ledgers, watches, rollbacks)

        return Probing([*(ledger for _, ledger in ledgers), *watches], read)

    def _settle(self, looks_for_nans: bool) -> None:
        """Runs and reads the checks so far, without a sync."""
        watches, waits, trail = [], False, self._trail
        with self._recorder.working():
            has_checks = looks_for_nans or any(scope.ledgers for scope in self._scopes)
            rollbacks = list(map(Rollback, list(steps.under_way))) if has_checks else []
            kept = trail.live() if looks_for_nans and not self._recorder.is_on_placeholders else []
            for device in {tensor.device for tensor in kept}:
                if probing.may_run_now(trail.pending(device)):
                    watches.append(Watch.of_what_is_kept(trail, device, donates=False))
                    probing.compute(trail, [*trail.pending(device), *watches[-1].tensors])
                else:
                    waits = True
            ledgers = self._scopes.take_ledgers(is_sync=False)
        for scope in self._scopes.mine():
            scope.nans = scope.nans and (scope.is_open or waits)
        with probing.naming_the_op("read"):
            self._read(ledgers, watches, rollbacks)

    def _read(
        self, ledgers: list[tuple[Scope, Ledger]], watches: list[Watch], rollbacks: list[Rollback]
    ) -> None:
        """Raises the first failure of the code that is running."""
        mine = list(self._scopes.mine())
        with self._recorder.working():
            for scope, ledger in ledgers:
                scope.failures += filter(None, [ledger.read()])
            failures = [failure for scope in mine for failure in scope.failures]
            failures = failures or list(filter(None, (watch.read() for watch in watches)))
            for rollback in rollbacks:
                rollback.finish(bool(failures))
        for scope in mine:
            scope.failures = []
        self._drop_finished()
        if failures:
            error = min(failures, key=lambda failure: failure.moment).error
            if rank := xlac.rank_among_several():
                print(f"[{rank}] StatusError: {error}", file=sys.stderr, flush=True)
            raise error

    def _drop_finished(self) -> None:
        self._scopes.drop_finished(has_ops=self._trail.tally.length > 0)
        if not self._scopes:
            self._recorder.remove(self)


def _is_checking() -> bool:
    recorder = current()
    return recorder is not None and recorder.find(Checker) is not None


values.checkers.append(_is_checking)
