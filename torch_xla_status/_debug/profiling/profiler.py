"""The listener behind profile(): labels each op, and keeps XLA's profiler on around the graphs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch_xla
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ..._errors import StatusCode, python_error
from ..._errors.classifier import XLA_ERRORS, cause_of, is_out_of_memory
from ..._errors.user_lines import Line
from ..._execution import graphs
from ..._execution.graphs import Graph
from ..._execution.hooks import Run
from ..._ops._core.records import record_of
from ..._xla import modes, runtime, xlac
from ..._xla.tensor_info import alias_id, is_xla_tensor, tensor_id
from ..observing.listener import Event, Listener
from ..observing.observer import Observer, current, observing
from . import estimate, labels
from .dry_run import DryRun
from .labels import Label
from .report import Profile
from .sessions import Session, keeping_scopes, require_a_profiler
from .trace import Trace

MOST_RUNS = 256  # The profiler's output grows with each.


class Profiler(Listener):
    labels = True

    def __init__(self, observer: Observer, report: Profile) -> None:
        self._observer, self._report = observer, report
        self._optimizers = WeakIdKeyDictionary()  # A set, of objects that may have no hash.
        self._is_in_optimizer = self._is_running = self._has_new_ops = False
        self._tags: set[str] = set()
        self._devices: set[torch.device] = set()
        self._session: Session | None = None
        self._last_line: Line | None = None
        self.dry_run: DryRun | None = None

    def before_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not torch.compiler.is_compiling() and current() is self._observer:
            self._is_in_optimizer = True
            self._optimizers[optimizer] = None
            if self.dry_run:
                self.dry_run.step.keep_state_of(optimizer)

    def after_optimizer(self, optimizer: torch.optim.Optimizer) -> None:
        self._is_in_optimizer = False

    def on_event(self, event: Event) -> None:
        self._report.graphs += int(event == Event.COMPILED and not self.dry_run)

    def label(self, op: str) -> str:
        place, name = self._observer.places.here(), record_of(op).name
        self._has_new_ops = True
        if place.backward_of:
            phase = labels.BACKWARD
        else:  # An optimizer's closure runs the forward inside its step.
            is_update = self._is_in_optimizer and not torch.is_grad_enabled()
            phase = labels.OPTIMIZER if is_update else labels.FORWARD
        # Autograd's thread has no line for adding up a gradient, or for a checkpoint's forward.
        self._last_line = place.line or self._last_line
        line, library = self._last_line or ("", 0), place.library or ("", 0)
        name = place.called_function_name(name)
        return labels.encoded(name, *line, place.module, *library, phase)

    def _labels_of_inputs(self) -> dict[int, str]:
        """By the ids that the weights and their state had before this step updated them."""
        held: list[tuple[Any, str, str]] = []
        modules: dict[Tensor, str] = {}
        places = self._observer.places
        for model in list(places.models):
            for path, module in model.named_modules():
                name = places.name_of(module) or path or type(module).__name__
                modules |= dict.fromkeys(module.parameters(recurse=False), name)
                held += ((each, labels.WEIGHTS, name) for each in module.buffers(recurse=False))
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                modules = dict.fromkeys(group["params"], "") | modules
            for weight, state in optimizer.state.items():
                values = state.values() if isinstance(state, dict) else ()
                held += ((each, labels.STATE, modules.get(weight, "")) for each in values)
        for weight, name in modules.items():
            held += [(weight, labels.WEIGHTS, name), (weight.grad, labels.GRADIENTS, name)]
        return {
            number: labels.encoded(*Label(module=name, holds=holds))
            for tensor, holds, name in held
            if is_xla_tensor(tensor)
            for number in (alias_id(tensor), tensor_id(tensor))
        }

    def salt(self, graph: Graph) -> str:
        """Gives the graph a hash of its own, since a cached program has other labels or none.

        Returns a tag, which its program will have.
        """
        tag, last = graph.ir.finalize_labels(self._labels_of_inputs()), graph.roots[-1]
        if tag not in self._tags and not self._report._refusal:
            self._report._tag, self._report._estimate = tag, estimate.usage_of(graph)
        self._tags.add(tag)
        self._devices.add(last.device)
        self._report.graphs += 1
        with self._observer.paused(), graphs.lock_for_tracing(last.device):
            graphs.wrap_in_identity(last, "xla::profiled", last, tag)
        return tag

    @contextlib.contextmanager
    def around_run(self, run: Run) -> Iterator[None]:
        if self._is_running or self._observer.is_paused:
            yield
            return
        if self.dry_run:
            with self._observer.paused():
                self.dry_run.take_over(run, self.salt)
        elif self._report.graphs >= MOST_RUNS:
            self._report._is_cut_short = True
            self.stop()
        else:
            if self._session is None:
                runtime.wait(run.device)  # What is still running is not the block's.
                self._session = Session.joined()
            self._report._is_cut_short |= not self._session.is_on
            self._devices.add(run.device)
            run.on_graph.insert(0, self.salt)
        self._has_new_ops &= not run.ends_step
        self._is_running = True
        try:
            yield
        except XLA_ERRORS as failure:
            if is_out_of_memory(failure):
                self._report._refusal = cause_of("profile", failure)
            raise
        finally:
            self._is_running = False

    def run_what_is_pending(self) -> None:
        if self._has_new_ops and self.labels:
            # Unlike torch_xla.sync(), this leaves the random state and the step closures alone.
            xlac.XLAC._xla_sync_live_tensors(device := runtime.default_device(), [], False)
            xlac.XLAC._set_all_reduce_token(device, None)

    def stop(self) -> None:
        if not self.labels:
            return
        self.labels = False
        self._observer.remove(self)
        if not self._devices:
            self._report._trace = Trace()
            return
        self._report._platform = runtime.platform()
        if runtime.is_spmd():
            self._report._devices = torch_xla.runtime.global_runtime_device_count()
        self._report.limit = self._report.limit or runtime.memory_limit(next(iter(self._devices)))
        # The profiler lists every compiled program, so a dry run needs it only for a moment.
        session = self._session or Session.joined()
        try:
            for device in self._devices:
                runtime.wait(device)
        finally:
            self._report._trace = Trace(session.output(), self._tags)


def _refuse_unless(holds: bool, detail: str) -> None:
    if not holds:
        raise python_error("profile", detail, StatusCode.FAILED_PRECONDITION)


@contextlib.contextmanager
def profiling(runs: bool, limit: float | None) -> Iterator[Profile]:
    _refuse_unless(not modes.is_eager(), "expected lazy mode, since eager mode has no whole step.")
    require_a_profiler()
    is_nested = (outer := current()) and outer.find(Profiler)
    _refuse_unless(not is_nested, "expected no other profile() to be open.")
    with contextlib.ExitStack() as stack:
        # Nothing here may start the runtime, since `launch` or `use_spmd()` may follow.
        report = Profile(runs, int(limit) if limit else None)
        observer = stack.enter_context(observing())
        profiler = Profiler(observer, report)
        if not runs:
            profiler.dry_run = stack.enter_context(DryRun(observer, report))
        stack.enter_context(keeping_scopes())
        stack.enter_context(register_optimizer_step_pre_hook(profiler.before_optimizer))
        observer.add(profiler)
        try:
            yield report
            profiler.run_what_is_pending()
        finally:  # After a step that ran out of memory, the report says why.
            profiler.stop()
