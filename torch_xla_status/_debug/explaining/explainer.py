"""explain(): notes each run of a graph that was compiled again, or that came in mid-step."""

import collections
import contextlib
import functools
import linecache
import sys
import time
import traceback
from collections.abc import Iterator

import torch

from ... import _C
from ..._execution import graphs
from ..._execution.hooks import Run
from ..._xla import runtime
from ..._xla.tensor_info import pending_among
from ..observing import threads
from ..observing.listener import Event, Listener
from ..observing.observer import Observer, current, observing
from ..observing.places import Place, Steps
from ..observing.probing import COPY_OF_A_FALLBACK, is_in_a_fallback
from . import advice, arguments, causes
from .causes import Cause, OpSequence, Segment
from .habits import Habits
from .report import Explanation
from .strict import StrictMode

_MOST_PATHS = 1 << 16
_MOST_SITES = 1 << 12
_MOST_SEGMENTS = 256  # In one step.
_MOST_GRAPHS, _MOST_CALLS = 256, 1 << 18  # Of the earlier graphs, together.
# A loop's first graph starts from the set-up's pending work, and makes the optimizer's state.
_WARM_UP = 2


class Explainer(Listener):
    """Compares each graph that is compiled with the most similar earlier one.

    A *site* is a place in the program where a graph runs: a sync, a read or a fallback.
    """

    logs_calls = True

    def __init__(self, observer: Observer) -> None:
        self.reports: list[Explanation] = []
        self._observer, self._call_log = observer, observer.tape.op_filter.call_log
        self._places: dict[int, Place] = {}
        self._arguments: dict[int, arguments.Arguments] = {}
        self._argument_reader, self._habits = arguments.Reader(), Habits(self._add)
        self._step = collections.deque[tuple[int, Segment]](maxlen=_MOST_SEGMENTS)
        self._graphs: dict[tuple[int, ...], OpSequence] = {}  # The latest is the last.
        self._calls_kept = 0
        self._runs_by_site: collections.Counter[int] = collections.Counter()
        self._automatic_sites: set[int] = set()
        self._optimizer_steps, self._runs_excused = Steps(), 0
        self._on_host: set[str] = set()
        self._last_fallback = -1
        self._is_running = self._is_automatic = False
        self._changes = _C.change_count()

    def on_new_call_sequence(self) -> None:
        self._places[self._call_log.path] = self._observer.places.here()
        self._arguments[self._call_log.path] = self._argument_reader.now()

    def on_event(self, event: Event) -> None:
        if event == Event.COMPILED:
            for strict in self._strict_modes():
                strict.admits(None)
        elif event == Event.AUTOMATIC_SYNC:
            self._is_automatic = True

    def _open_reports(self) -> list[Explanation]:
        return [report for report in self.reports if report._is_open]

    def _strict_modes(self) -> list[StrictMode]:
        return [report._strict for report in self.reports if report._strict]

    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        self._habits.after_optimizer(optimizer, self._observer.places.here)
        self._optimizer_steps.after_optimizer(optimizer)
        self._runs_excused = max(self._runs_excused, _WARM_UP + 2 - self._optimizer_steps.number)

    @contextlib.contextmanager
    def around_run(self, run: Run) -> Iterator[None]:
        if self._is_running or self._observer.is_paused:
            yield
            return
        is_automatic, self._is_automatic = self._is_automatic, False
        is_fallback = run.kind == "read" and is_in_a_fallback()
        self._be_strict(run, is_fallback)
        is_early_read = run.kind == "read" and bool(run.tensors and pending_among(run.tensors))
        before, start = runtime.graph_counts(), time.perf_counter()
        self._is_running = True
        try:
            yield
        finally:
            self._is_running = False
        seconds, after = time.perf_counter() - start, runtime.graph_counts()
        has_run, was_compiled = after != before, after[0] > before[0]
        if has_run or is_fallback:
            place = self._place()
            if is_automatic:
                self._note_automatic_sync(place)
            if self._note_run(place, run.ends_step or is_automatic, was_compiled, seconds):
                seconds = 0.0
            for report in self._open_reports():
                report._runs += int(has_run)
                report._compiles += int(was_compiled)
            if is_fallback:
                self._note_fallback(place, seconds)
            elif is_early_read:
                self._note_read(place, seconds)
        if run.ends_step or is_automatic:
            self._habits.after_sync()

    def _be_strict(self, run: Run, is_fallback: bool) -> None:
        for strict in self._strict_modes():
            if strict.is_strict and is_fallback:
                raise strict.error(
                    "no fallback", f"{_op_on_host()}() runs on the CPU", self._place()
                )
            if strict.is_strict and run.kind == "compile" and run.tensors:
                raise strict.error("no new graph", "one is being compiled", self._place())
            run.on_graph.insert(0, functools.partial(self._admit, strict))

    def _admit(self, strict: StrictMode, graph: graphs.Graph) -> None:
        if not strict.admits(graph):
            place = self._place()
            cause = self._cause(self._take_graph(_site(place), ends_step=False), place, False)
            found = f"one came: {cause.detail}" if cause else "one came"
            raise strict.error("no new graph", found, cause.place if cause else place)

    def _place(self) -> Place:
        """Only the step that first takes a path knows the lines of its backward ops."""
        place = self._observer.places.here()
        if place.backward_of:
            return self._places.setdefault(
                hash((self._call_log.path, _C.observed_call()[0])), place
            )
        return place

    def _add(
        self, cause: str, op: str, place: Place, detail: str, seconds: float, count: int = 1
    ) -> None:
        loop = advice.generation_loop()
        if loop == "decode" and cause != "fallback":
            return  # Its few compiles and reads are as they should be.
        if loop == "generate":
            count *= cause in advice.RECOMPILES
            cause = op = "generate"
            place, detail = Place(self._place().line), "generate() ran a new graph for each token"
        for report in self._open_reports():
            report._add(cause, op, place, detail, seconds, count)

    def _note_fallback(self, place: Place, seconds: float) -> None:
        name, serial = _C.observed_call()  # One call may copy to the host several times.
        self._on_host.add(name)
        op = _op_on_host()
        is_new, self._last_fallback = serial != self._last_fallback, serial
        self._add("fallback", op, place, f"{op}() ran on the CPU", seconds, int(is_new))

    def _note_automatic_sync(self, place: Place) -> None:
        """The loop warms up from the first such sync, as it would from one of its own."""
        if (site := _site(place)) not in self._automatic_sites:
            self._automatic_sites.add(site)
            self._runs_by_site[site] = 0
        self._add("no sync", "sync", place, "the step was ended here", 0.0)

    def _note_read(self, place: Place, seconds: float) -> None:
        is_item = _C.observed_call()[0] == "aten::_local_scalar_dense"
        line = place.library or place.line
        text = linecache.getline(*line).strip() if line else ""
        detail = f"read {'a number' if is_item else 'a tensor'} before a sync"
        if text:
            detail += f": `{text}`"
        self._add("read", "item" if is_item else "cpu", place, detail, seconds)

    def _note_run(self, place: Place, ends_step: bool, was_compiled: bool, seconds: float) -> bool:
        """Returns whether the run was a recompile."""
        graph = self._take_graph(site := _site(place), ends_step)
        is_warm_up = self._runs_by_site[site] < _WARM_UP or self._runs_excused > 0
        cause = self._cause(graph, place, is_warm_up) if was_compiled else None
        changes, self._changes = self._changes, _C.change_count()
        if cause and cause.kind in ("number", "inputs"):
            is_expected = changes != self._changes or (is_warm_up and cause.becomes_an_operand)
            cause = None if is_expected else cause
        if cause:
            self._add(cause.kind, cause.op, cause.place, cause.detail, seconds)
        self._remember(graph)
        if len(self._runs_by_site) > _MOST_SITES:
            self._runs_by_site.clear()
            self._automatic_sites.clear()
        self._runs_by_site[site] += 1
        if self._runs_excused > 0:
            self._runs_excused -= 1
        return cause is not None

    def _take_graph(self, site: int, ends_step: bool) -> OpSequence:
        """A read leaves work pending, so a graph goes back to the last sync or turn of its loop."""
        calls = self._call_log.take(site)
        self._habits.note_uploads((self._places.get(path, Place()), n) for path, n in calls.uploads)
        segments = collections.deque([Segment(calls, self._places, self._arguments)])
        for earlier_site, segment in reversed(self._step):
            if earlier_site == site:
                break
            segments.appendleft(segment)
        self._step.append((site, segments[-1]))
        if ends_step:
            self._step.clear()
        if len(self._places) > _MOST_PATHS:
            self._places, self._arguments = {}, {}
            self._call_log.forget_paths()
        return OpSequence(site, segments)

    def _remember(self, graph: OpSequence) -> None:
        if same := self._graphs.pop(graph.signature, None):
            self._calls_kept -= same.length
        self._graphs[graph.signature] = graph
        self._calls_kept += graph.length
        while len(self._graphs) > _MOST_GRAPHS or self._calls_kept > max(_MOST_CALLS, graph.length):
            self._calls_kept -= self._graphs.pop(next(iter(self._graphs))).length

    def _cause(self, graph: OpSequence, place: Place, is_warm_up: bool) -> Cause | None:
        nearest = max(reversed(self._graphs.values()), key=graph.likeness, default=None)
        cause = nearest and self._difference(nearest, graph, place, is_warm_up)
        return causes.by_argument(cause, nearest, graph) if nearest and cause else None

    def _difference(
        self, nearest: OpSequence, graph: OpSequence, place: Place, is_warm_up: bool
    ) -> Cause | None:
        if is_warm_up and nearest.roles != graph.roles:  # It had to be compiled in any case.
            return causes.changed_shape(nearest, graph) if nearest.site == graph.site else None
        with self._observer.paused():
            cause = causes.first_difference(nearest, graph, self._on_host)
        if cause or is_warm_up:
            return cause
        unknown = Cause("inputs", "", place, "the same ops ran with other inputs or results")
        return causes.likely_number(nearest, graph) or unknown


def _site(place: Place) -> int:
    return hash((place.line, place.library, place.module, place.backward_of)) % sys.maxsize


def _op_on_host() -> str:
    """Another library's op has no kernel of ours, so only its copy to the host is seen."""
    name = _C.observed_call()[0]
    if name != COPY_OF_A_FALLBACK:
        return name.partition("::")[2].partition(".")[0]
    if node := torch._C._current_autograd_node():
        return node.name()
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    callers = (
        f.f_locals.get("self") for f in frames if f.f_code.co_filename == torch._ops.__file__
    )
    return getattr(next(callers, None), "__name__", "an op").partition(".")[0]


@contextlib.contextmanager
def _reporting_to(reports: list[Explanation]) -> Iterator[None]:
    with observing() as observer:
        explainer = observer.find(Explainer) or Explainer(observer)
        observer.add(explainer)
        explainer.reports += reports
        try:
            yield
        finally:
            explainer.reports = [each for each in explainer.reports if each not in reports]
            if not explainer.reports:
                observer.remove(explainer)


def _strict_mode_for_new_thread() -> threads.Wrapper | None:
    explainer = observer.find(Explainer) if (observer := current()) else None
    strict = [report for report in explainer.reports if report._strict] if explainer else []
    return _reporting_to(strict) if strict else None


threads.inherited.append(_strict_mode_for_new_thread)


@contextlib.contextmanager
def explaining(strict_after: int | None) -> Iterator[Explanation]:
    report, eager_compiles = Explanation(), runtime.eager_compiles()
    report._strict = None if strict_after is None else StrictMode(strict_after)
    with _reporting_to([report]):
        try:
            yield report
        finally:
            report._eager_compiles = max(runtime.eager_compiles() - eager_compiles, 0)
            report._strict, report._is_open = None, False  # A thread may outlive the block.
