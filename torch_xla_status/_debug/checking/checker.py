"""The listener behind a thread's checked() blocks."""

import sys

from torch.utils import _pytree as pytree

from ..._C import Detail, Layer
from ..._errors.user_lines import calling_functional
from ..._execution import steps
from ..._execution.hooks import Run
from ..._ops._core import values
from ..._ops._core.records import Record
from ..._xla import modes, runtime
from ..._xla.tensor_info import is_dynamic, is_xla_tensor
from ..observing import probing
from ..observing.listener import Event, Listener, ObservedOp, OpCallback, ProbeRequest
from ..observing.observer import Observer, current
from ..observing.tape import inner
from .error_state import ErrorState
from .nans import NanProbe
from .rollback import Rollback
from .scopes import Scope, Scopes

_BLIND_SPOTS = {
    Event.SHARD: "the ops in a region of manual sharding",
    Event.PLACEHOLDERS: "the ops between a `scan`, or other tracing on placeholders, and a sync",
    Event.COMPILED: "the ops inside `torch.compile`",
}


class Checker(Listener):
    """Adds each op's value checks to the graph, and raises the first that fails after a run.

    It listens for as long as a block is open, or has checks that wait for a sync.
    """

    def __init__(self, observer: Observer) -> None:
        self._observer, self._tape = observer, observer.tape
        self._scopes = Scopes()
        self._announced: Record | None = None

    def open(self, scope: Scope) -> None:
        if not self._scopes:  # A failure in the block undoes nothing from before it.
            for device in list(steps.in_progress):
                steps.drop_snapshots(device)
        self._scopes.append(scope)
        self._observer.add(self)

    def close(self, scope: Scope, reads_checks: bool) -> None:
        scope.is_open = False
        try:
            if reads_checks:
                self._run_and_read(looks_for_nans=scope.nans)
            else:
                scope.error_states, scope.failures, scope.nans = {}, [], False
        finally:
            scope.frame = None
            self._drop_finished()

    def detail(self) -> Detail:
        return Detail.FULL if any(scope.nans for scope in self._scopes) else Detail.BRIEF

    def is_active(self) -> bool:
        return bool(self._scopes.open())

    def replays(self) -> bool:
        return self._scopes.wants_nans()

    def before_op(self, record: Record) -> OpCallback | None:
        self._announced = record
        return self._check if record.values and record.layer == Layer.ENTRY else None

    def after_op(self, record: Record) -> OpCallback | None:
        announced, self._announced = self._announced, None
        if record.values_after and not (announced and announced.op is record.values_after):
            return lambda call: None  # The next such call may be one to check.
        return self._check if record.values and record.layer != Layer.ENTRY else None

    def _check(self, call: ObservedOp) -> None:
        op = call.record.name_under(calling_functional())
        tensors = list(filter(is_xla_tensor, pytree.tree_leaves((call.outputs, call.args))))
        if any(map(is_dynamic, tensors)):
            return self._scopes.warn_of_blind_spot("the values of tensors with dynamic shapes")
        device = tensors[0].device
        for scope in self._scopes.open()[-1:]:
            error_state = scope.error_states.setdefault(device, ErrorState())
            for check in call.record.value_checks(call.args, call.outputs):
                error_state.add(op, call.place, check, device)
            if modes.is_eager() and self._scopes.has_too_many_unread():
                self._read(self._scopes.take_error_states(is_sync=False), [], [])

    def on_event(self, event: Event) -> None:
        if event == Event.DISCARDED:
            for scope in self._scopes:
                scope.error_states = {}
        elif event == Event.EAGER_STEP:
            self._run_and_read(self._scopes.wants_nans())
        elif event == Event.PLACEHOLDERS:
            self._run_and_read(looks_for_nans=False)
        if event in _BLIND_SPOTS:
            self._scopes.warn_of_blind_spot(_BLIND_SPOTS[event])

    def request_probes(self, run: Run) -> ProbeRequest | None:
        if not run.ends_step and runtime.rank_label() and not self._scopes.has_too_many_unread():
            return None  # What we did at one rank's read would set its next graph apart.
        nan_probes, watched = [], []
        error_states = self._scopes.take_error_states(run.ends_step)
        looks_for_nans = any(scope.nans for scope in self._scopes)
        rollbacks = [Rollback(run.device)] if error_states or looks_for_nans else []
        if run.ends_step and looks_for_nans:
            donates = not rollbacks[0].keep_inputs()
            nan_probes = [NanProbe.of_what_is_kept(self._tape, run.device, donates)]
        elif run.ends_step and error_states:
            rollbacks[0].leave_to_the_graph([error_state for _, error_state in error_states])
        elif run.kind == "read" and not probing.is_in_a_fallback() and self._scopes.wants_nans():
            watched = list(map(inner, run.tensors or ()))
            nan_probes = [NanProbe(self._tape, watched)]

        def read() -> None:
            for tensor in watched:
                self._tape.forget(tensor)
            self._read(error_states, nan_probes, rollbacks)

        return ProbeRequest([*(error_state for _, error_state in error_states), *nan_probes], read)

    def _run_and_read(self, looks_for_nans: bool) -> None:
        """Runs and reads the checks so far, without a sync."""
        nan_probes, waits, tape = [], False, self._tape
        with self._observer.paused():
            has_checks = looks_for_nans or any(scope.error_states for scope in self._scopes)
            rollbacks = list(map(Rollback, list(steps.in_progress))) if has_checks else []
            kept = tape.live() if looks_for_nans and not self._observer.is_on_placeholders else []
            for device in {tensor.device for tensor in kept}:
                if probing.may_run_now(tape.pending(device)):
                    nan_probes.append(NanProbe.of_what_is_kept(tape, device, donates=False))
                    probing.compute(tape, [*tape.pending(device), *nan_probes[-1].tensors])
                else:
                    waits = True
            error_states = self._scopes.take_error_states(is_sync=False)
        for scope in self._scopes.mine():
            scope.nans = scope.nans and (scope.is_open or waits)
        with probing.blaming_the_failing_op("read"):
            self._read(error_states, nan_probes, rollbacks)

    def _read(
        self,
        error_states: list[tuple[Scope, ErrorState]],
        nan_probes: list[NanProbe],
        rollbacks: list[Rollback],
    ) -> None:
        """Reads the checks, undoes the step if one has failed, and raises the earliest failure."""
        mine = list(self._scopes.mine())
        with self._observer.paused():
            for scope, error_state in error_states:
                scope.failures += filter(None, [error_state.read()])
            failures = [failure for scope in mine for failure in scope.failures]
            failures = failures or list(
                filter(None, (nan_probe.read() for nan_probe in nan_probes))
            )
            for rollback in rollbacks:
                rollback.finish(bool(failures))
        for scope in mine:
            scope.failures = []
        self._drop_finished()
        if failures:
            error = min(failures, key=lambda failure: failure.moment).error
            if rank := runtime.rank_label():
                print(f"[{rank}] StatusError: {error}", file=sys.stderr, flush=True)
            raise error

    def _drop_finished(self) -> None:
        self._scopes.drop_finished(has_ops=self._tape.op_filter.length > 0)
        if not self._scopes:
            self._observer.remove(self)


def _is_checking() -> bool:
    observer = current()
    return observer is not None and observer.find(Checker) is not None


values.checkers.append(_is_checking)
