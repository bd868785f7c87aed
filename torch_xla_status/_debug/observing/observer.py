"""A thread's Observer, which tells the tools of each op and run. See Note [Observing ops]."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from ... import _C
from ..._C import Detail
from ..._execution import graphs, hooks
from ..._execution.captures import is_being_captured
from ..._execution.hooks import Run
from ..._ops._core.records import Record, record_of
from ..._xla import features, modes, runtime
from . import probing
from .listener import Event, Listener, ObservedOp, OpCallback
from .places import Place, Places, Steps
from .tape import Node, OpTape, Replay, inner

_MOST_OPS = 1 << 18  # In a step that never syncs. Beyond it, the tape starts again.

Kind = TypeVar("Kind", bound=Listener)
# Takes an op's outputs and arguments, which the kernel converts only if it is given one.
WithArguments = Callable[[list[Tensor], tuple[Any, ...]], None]


class Observer:
    def __init__(self, steps: Steps) -> None:
        self.tape = OpTape()
        self.places = Places(steps)
        self.is_on_placeholders = False
        self.runs_nothing = False  # As under `profile(run=False)`.
        # Each change replaces it: a listener may remove itself in a loop over it.
        self._listeners: list[Listener] = []
        self._seed: int | None = None
        self._op_fell_back = False

    def find(self, kind: type[Kind]) -> Kind | None:
        return next((each for each in self._listeners if isinstance(each, kind)), None)

    def add(self, listener: Listener) -> None:
        """Adds a listener. Call it again when the listener needs more detail."""
        if listener not in self._listeners:
            self._listeners = [*self._listeners, listener]
        self._choose_detail()

    def remove(self, listener: Listener) -> None:
        self._listeners = [each for each in self._listeners if each is not listener]
        self._choose_detail()
        if not self._listeners and current() is self:
            _C.remove_observer()
            _update_hooks()

    def _choose_detail(self) -> None:
        detail = max((each.detail() for each in self._listeners), default=Detail.NONE)
        if detail == Detail.NONE:
            self.is_on_placeholders = False
        elif self.runs_nothing:
            self.is_on_placeholders = True
        self.tape.set_detail(Detail.FULL if self.is_on_placeholders else detail)
        self.tape.op_filter.call_log.switch(any(each.logs_calls for each in self._listeners))
        self.tape.op_filter.labels = any(each.labels for each in self._listeners)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the ops of the block unobserved, as a tool's own must be."""
        was_paused, self.tape.op_filter.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.tape.op_filter.is_paused = was_paused

    @property
    def is_paused(self) -> bool:
        return self.tape.op_filter.is_paused

    @property
    def keeps_a_tape(self) -> bool:
        return self.tape.detail != Detail.NONE

    def notify(self, event: Event) -> None:
        for listener in self._listeners:
            listener.on_event(event)

    # csrc/python/observer.cpp calls the next four methods, and then any function that they return.

    def label(self, name: str) -> str:
        return "".join(each.label(name) for each in self._listeners)

    def note_new_call_sequence(self) -> None:
        for listener in self._listeners:
            listener.on_new_call_sequence()

    def announce(self, name: str) -> WithArguments | None:
        if self.is_paused or self.is_on_placeholders:
            return None
        record = record_of(name)
        if torch.Tag.nondeterministic_seeded in record.op.tags and self._is_replayed():
            self._seed = runtime.random_state()
        asked = [function for each in self._listeners if (function := each.before_op(record))]
        return functools.partial(self._show, asked, record, self.places.here()) if asked else None

    def observe(
        self, name: str, outputs: list[Tensor], inputs: list[Tensor], replay: Replay, size: float
    ) -> WithArguments | None:
        record = record_of(name)
        if record.reads and (not inputs or (inputs[0] is outputs[0] and len(inputs) == 1)):
            self.tape.forget(outputs[0])  # It came from the host.
            return None
        if record.is_plumbing and self.tape.detail == Detail.BRIEF:
            return None  # It cannot fail, and a copy's node would keep its source on the host.
        place = self.note(record.name, outputs, inputs, replay, size)
        if place is None:
            self._miss(record, "since they are traced on placeholders or on one shard")
            return lambda outputs, args: None  # The next such call must be seen.
        asked = [function for each in self._listeners if (function := each.after_op(record))]
        return functools.partial(self._show, asked, record, place) if asked else None

    def note(
        self, op: str, outputs: list[Tensor], inputs: list[Tensor], replay: Replay, size: float = 0
    ) -> Place | None:
        """Adds an op to the tape. Returns its place, if its values can be had."""
        followers = [each for each in self._listeners if each.is_active()]
        if self.is_paused or self.is_on_placeholders or not followers:
            return None
        if self.tape.op_filter.length > _MOST_OPS:
            self.tape.clear()
        node = Node(0, op, self.places.here(), replay, [], self._seed, self._op_fell_back, size)
        self._seed, self._op_fell_back = None, False
        if self.tape.add(node, outputs, inputs, keeps_inputs=self._is_replayed):
            self.notify(Event.SHARD)
            return None
        return node.place

    def _is_replayed(self) -> bool:
        return any(each.replays() for each in self._listeners)

    def _miss(self, record: Record, reason: str) -> None:
        for listener in self._listeners:
            listener.on_missed_op(record, reason)

    def _show(
        self, asked: Iterable[OpCallback], record: Record, place: Place, outputs: Any, args: Any
    ) -> None:
        if not is_being_captured():
            with self.paused():
                for function in asked:
                    function(ObservedOp(record, place, args, outputs))
        elif outputs:
            self._miss(record, "since they are inside `torch.compile` or a loop")

    def _follows(self, run: Run) -> bool:
        return self.keeps_a_tape and not self.runs_nothing and run.kind in ("sync", "read")

    @contextlib.contextmanager
    def running(self, run: Run) -> Iterator[None]:
        """Wraps a run of a graph in each listener's `around_run`, and adds their probes to it."""
        if run.kind == "compile" and not run.tensors:
            self.notify(Event.COMPILED)
        with contextlib.ExitStack() as stack:
            for listener in self._listeners:
                stack.enter_context(listener.around_run(run))
            has_values = run.ends_step or not self.is_on_placeholders
            if self._follows(run) and has_values and not self.is_paused:
                stack.enter_context(self._probing(run))
            yield

    @contextlib.contextmanager
    def _probing(self, run: Run) -> Iterator[None]:
        """Makes one graph serve the program's tensors and the listeners' probes."""
        self._op_fell_back = probing.is_in_a_fallback()
        with self.paused():
            asked = list(filter(None, (each.request_probes(run) for each in self._listeners)))
        if not (asked or run.ends_step):
            yield
            return
        with self.paused():
            read = list(map(inner, run.tensors or ()))
            roots = graphs.roots_of_a_sync(run.device) if run.ends_step else read
            probes = [probe for each in asked for probe in each.probes]
            try:
                with probing.with_probes(run, self.tape, roots, probes):
                    yield
            finally:
                if run.ends_step:  # A tool must not run what is left of a step that failed.
                    self.end_step()
        with probing.blaming_the_failing_op(run.kind):
            for each in asked:
                each.read()

    def end_step(self) -> None:
        if self.tape.op_filter.length > 0:
            self.places.steps.after_sync()
        self.tape.op_filter.mark_as_run()
        self.tape.clear()
        self.is_on_placeholders = False
        self._choose_detail()

    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        self.places.steps.after_optimizer(optimizer)
        for listener in self._listeners:
            listener.after_optimizer(optimizer)
        if self.keeps_a_tape and modes.is_eager():
            try:
                self.notify(Event.EAGER_STEP)
            finally:
                self.tape.clear()

    @property
    def allows_a_sync(self) -> bool:
        return not (self.is_paused or self.runs_nothing or self.is_on_placeholders)

    @property
    def computes_each_op(self) -> bool:
        return any(each.computes_each_op for each in self._listeners)

    def on_automatic_sync(self) -> None:
        self.notify(Event.AUTOMATIC_SYNC)

    def on_discard(self) -> None:
        """torch.compile throws away what it has traced, so the checks of those ops must go too."""
        self.tape.clear()
        self.notify(Event.DISCARDED)

    def on_placeholder(self) -> None:
        """Ops on placeholders must never run, so none is put on the tape until the next sync."""
        if self.keeps_a_tape and not (self.is_on_placeholders or self.is_paused):
            self.notify(Event.PLACEHOLDERS)
            self.is_on_placeholders = True
            self._choose_detail()


def current() -> Observer | None:
    return _C.get_observer()


def _around_run(run: Run) -> contextlib.AbstractContextManager[None] | None:
    return observer.running(run) if (observer := current()) else None


def _after_optimizer(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if not torch.compiler.is_compiling() and (observer := current()):
        observer.after_optimizer(optimizer)


# This hook stays for good. PyTorch may be iterating over its hooks as a tool begins or ends.
register_optimizer_step_post_hook(_after_optimizer)


def _update_hooks() -> None:
    """The hook is there while a tool is: in its block, and while its checks wait for a sync."""
    with features.lock:
        is_on = features.users[features.Feature.TOOLS] > 0 or _C.is_observing()
        hooks.switch(hooks.Stage.OBSERVE, _around_run, is_on)


features.on_change.append(_update_hooks)


@contextlib.contextmanager
def observing(steps: Steps | None = None) -> Iterator[Observer]:
    """Yields this thread's observer, which sees every xla op, even under `disabled()`."""
    _C.observe_other_ops()
    with features.using(features.Feature.TOOLS):
        observer = current() or Observer(steps or Steps())
        _C.set_observer(observer, observer.tape.op_filter)
        yield observer
