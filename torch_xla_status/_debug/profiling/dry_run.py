"""profile(run=False): compiles each graph, and replaces its results with placeholders."""

import contextlib
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._autograd import _unsafe_set_version_counter as set_versions

from ... import _C
from ..._errors import StatusCode, python_error
from ..._errors.classifier import XLA_ERRORS, cause_of, is_out_of_memory
from ..._execution import graphs, lost_tensors, steps
from ..._execution.graphs import Graph
from ..._execution.hooks import Run
from ..._xla import computations, runtime, xlac
from ..._xla.tensor_info import (
    alias_id,
    is_dynamic,
    is_placeholder,
    is_plain_xla_tensor,
    pending_among,
    tensor_id,
    xla_shape,
)
from ..observing.observer import Observer
from ..observing.probing import is_in_a_fallback
from . import shardings
from .module_state import ModuleState
from .report import Profile
from .sessions import Session
from .trace import Trace

Kind = TypeVar("Kind")


def _is_trained(tensor: Tensor) -> bool:
    """Autograd may refuse to say whether a view is a leaf."""
    is_leaf = not tensor._is_view() and tensor.is_leaf
    return is_leaf and (tensor.requires_grad or tensor.grad is not None)


def _instances(kind: type[Kind], objects: list[Any]) -> list[Kind]:
    """isinstance() would wake other libraries' proxies."""
    return [each for each in objects if issubclass(type(each), kind)]


def _programs_tensors(found: list[Tensor], device: torch.device) -> list[Tensor]:
    """The kernels see only what these wrap, which an update in place replaces."""
    with torch._C.DisableTorchFunction():
        for each in found:  # C++ may have been its only owner, and would free it under us.
            each._fix_weakref()  # type: ignore[attr-defined]
        plain = filter(is_plain_xla_tensor, found)
        wrappers = [t for t in plain if torch._is_functional_tensor(t) and t.device == device]
        return wrappers + [t.grad for t in wrappers if _is_trained(t) and t.grad is not None]


class DryRun:
    """As a context manager, it puts back what the block has changed."""

    def __init__(self, observer: Observer, report: Profile) -> None:
        self._observer, self._report = observer, report
        self._device = torch.device(runtime.default_device())
        self.step = steps.Step()

    def __enter__(self) -> "DryRun":
        self._observer.on_placeholder()
        with self._observer.paused():
            steps.drop_snapshots(self._device)
            gc.unfreeze()  # What is frozen is not listed.
            objects = gc.get_objects()
            tensors = _programs_tensors(_instances(Tensor, objects), self._device)
            self._bases = [(each, _C.base_of(each)) for each in tensors]
            self._versions = {each: each._version for each in tensors if not each.is_inference()}
            self._module_state = ModuleState(_instances(torch.nn.Module, objects), tensors)
            self._gradients = [(each, each.grad) for each in filter(_is_trained, tensors)]
            self._seed = xlac.XLAC._xla_get_rng_seed(str(self._device))
            self._closures = steps.discard_step_closures(self._device)
            # Some ops write to the tensor itself, as copy_() and batch norm do.
            runtime.wait(self._device)
            with graphs.lock_for_tracing(self._device):
                live = itertools.filterfalse(is_placeholder, _C.live_tensors(self._device.index))
                self._values = [(each, graphs.deferred(each)) for each in live]
            self._unsharded = [
                t for t, _ in self._values if not xlac.XLAC._get_xla_sharding_spec(t)
            ]
            # Weights that were never allocated are pending. They are inputs of the block's steps.
            pending = graphs.pending_on(self._device)
            self._pending = set(map(tensor_id, pending))
            self._computed = {t for t, _ in self._values if not pending_among([t])} - set(pending)
            self._replace_with_placeholders(pending)
        self._observer.runs_nothing = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._observer.runs_nothing = False
        self._observer.end_step()
        torch.clear_autocast_cache()  # Its casts of the weights have no values.
        with self._observer.paused(), graphs.lock_for_tracing(self._device):
            steps.drop_snapshots(self._device)
            self._module_state.restore_memory()
            self._replace_with_placeholders(
                graphs.pending_on(self._device)
            )  # Those that an error has left.
            for tensor in filter(xlac.XLAC._get_xla_sharding_spec, self._unsharded):
                xlac.XLAC._xla_clear_sharding(tensor)
            for tensor, value in self._values:
                if value is not None:
                    self._put_back(tensor, value)
            for tensor, base in self._bases:
                _C.set_base(tensor, base)
            set_versions(tuple(self._versions), tuple(self._versions.values()))
            for tensor, gradient in self._gradients:
                tensor.grad = gradient
            self.step.restore_optimizers()
            self._module_state.restore_modules()
            del self._bases, self._versions, self._module_state, self._gradients
            del self._values, self._computed, self._unsharded, self.step
            runtime.wait(self._device)
            lost_tensors.mark_lost_tensors(self._device, lost_tensors.NEVER_RAN)
        runtime.set_random_state(self._seed, self._device)
        steps.discard_step_closures(self._device)
        steps.restore_closures(self._closures)

    def _put_back(self, tensor: Tensor, value: Tensor) -> None:
        if tensor in self._computed:
            (value,) = graphs.inputs_of([value]).values()
        graphs.assign(tensor, value)
        if tensor_id(tensor) in self._pending:
            graphs.make_pending(tensor)

    def _replace_with_placeholders(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if is_dynamic(tensor):
                lost_tensors.mark_as_lost([tensor])
            else:
                graphs.assign(tensor, computations.placeholder(xla_shape(tensor, "")))
                xlac.XLAC._get_xla_sharding_spec(tensor)  # It hands its sharding to its new node.

    def take_over(self, run: Run, salt: Callable[[Graph], str]) -> None:
        """Compiles the run's graph, and leaves stock nothing to compute."""
        if run.kind in ("read", "compile"):
            reader = (
                f"{_C.observed_call()[0]} running on the CPU" if is_in_a_fallback() else "a read"
            )
            found = "torch.compile" if run.kind == "compile" else reader.removeprefix("aten::")
            detail = f"expected nothing that needs values under `run=False`, got {found}."
            raise python_error("profile", detail, StatusCode.FAILED_PRECONDITION)
        roots = graphs.roots_of(run.device, run.tensors)
        if roots and (graph := graphs.graph_of(roots)).roots:
            roots = list(graph.roots)
            updated = set(map(alias_id, roots)) if run.ends_step else set()
            inputs = graphs.inputs_of(roots).items()
            donors = [t for number, t in inputs if number in updated]
            tag = salt(graph)
            graph.release()
            self._compile(roots, donors)
            if runtime.is_spmd():
                _shard_as_compiled(roots, tag)
            self._replace_with_placeholders(roots)

    def _compile(self, roots: list[Tensor], donors: list[Tensor]) -> None:
        try:
            with donating(donors, self._device):
                runtime.compile_only(roots)
        except XLA_ERRORS as failure:
            if not is_out_of_memory(failure):
                raise
            self._report._refusal = cause_of("profile", failure)  # A TPU's compiler checks this.


def _shard_as_compiled(roots: list[Tensor], tag: str) -> None:
    """A run gives its results the shardings that the compiler has chosen, for the next step."""
    for program in Trace(Session.joined().output(), [tag]).programs.values():
        for root, sharding in zip(roots, shardings.of_results(program), strict=False):
            if sharding and not xlac.XLAC._get_xla_sharding_spec(root):
                xlac.XLAC._xla_annotate_custom_sharding(root, sharding)


@contextlib.contextmanager
def donating(tensors: Sequence[torch.Tensor], device: torch.device) -> Iterator[None]:
    """`compile_only` lets results take these tensors' memory, as a sync would."""
    was_on = xlac.XLAC._xla_get_enable_alias_with_buffer_donor_config(str(device))
    others = [each for each in tensors if not xlac.XLAC._get_buffer_donation(each)]
    try:
        xlac.XLAC._xla_set_enable_alias_with_buffer_donor_config(True, str(device))
        for each in others:
            xlac.XLAC._set_buffer_donation(each, True)
        yield
    finally:
        for each in others:
            xlac.XLAC._set_buffer_donation(each, False)
        xlac.XLAC._xla_set_enable_alias_with_buffer_donor_config(was_on, str(device))
