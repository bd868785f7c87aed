"""profile(run=False): compiles each graph, and gives its results stand-ins with no memory."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from ... import _C
from ..._errors import StatusCode, python_error
from ..._errors.classifier import XLA_ERRORS, cause_of, is_out_of_memory
from ..._xla import graphs, losses, xlac
from ..._xla.emit import through
from ..._xla.graphs import Graph
from ..._xla.runs import Run
from ..record.recorder import Recorder
from ..record.running import is_in_a_fallback
from ..record.trail import inner
from .bindings import Bindings
from .report import Profile

Kind = TypeVar("Kind")


def _is_trained(tensor: Tensor) -> bool:
    """Autograd may refuse to say whether a view is a leaf."""
    return not tensor._is_view() and tensor.requires_grad and tensor.is_leaf


def _instances(kind: type[Kind], objects: list[Any]) -> list[Kind]:
    """isinstance() would wake other libraries' proxies."""
    return [each for each in objects if issubclass(type(each), kind)]


def _programs_tensors(found: list[Tensor], device: torch.device) -> list[Tensor]:
    """The kernels see only what these wrap, which an update in place replaces."""
    with torch._C.DisableTorchFunction():
        for each in found:  # C++ may have been its only owner, and would free it under us.
            each._fix_weakref()  # type: ignore[attr-defined]
        wrappers = [t for t in found if torch._is_functional_tensor(t) and t.device == device]
        return wrappers + [t.grad for t in wrappers if _is_trained(t) and t.grad is not None]


def _pending(device: torch.device) -> list[Tensor]:
    """Returns what a sync would compute. That leaves out the nodes that only hold a graph."""
    roots = graphs.roots_of_a_sync(device)
    return list(graphs.graph_of(roots).roots) if roots else []


def _up_to_date(tensor: Tensor) -> Tensor:
    torch._sync(tensor)
    return inner(tensor)


class DryRun:
    """As a context manager, it puts back what the block has changed."""

    def __init__(self, recorder: Recorder, report: Profile) -> None:
        self._recorder, self._report = recorder, report
        self._device = torch.device(xlac.default_device())
        self._states: dict[torch.optim.Optimizer, dict[Tensor, Any]] = {}
        self._overwritten: dict[int, tuple[Tensor, Tensor]] = {}

    def __enter__(self) -> "DryRun":
        with self._recorder.working():
            objects = gc.get_objects()
            tensors = _programs_tensors(_instances(Tensor, objects), self._device)
            self._contents = [(each, _up_to_date(each)) for each in tensors]
            self._bindings = Bindings(_instances(torch.nn.Module, objects), tensors)
            self._gradients = [(each, each.grad) for each in filter(_is_trained, tensors)]
            if self._device in losses.causes:  # A view of a lost tensor has just become pending.
                losses.give_up_what_needs_them(self._device)
            self._seed = xlac.random_state(self._device)
            # Weights that were never allocated are pending. They are inputs of the block's steps.
            pending = _pending(self._device)
            with graphs.undisturbed(self._device):
                self._held = [(each, through("xla::not_supported", each)) for each in pending]
            self._stand_in_for(pending)
        return self

    def __exit__(self, *exception: object) -> None:
        torch.clear_autocast_cache()  # Its casts of the weights have no values.
        with self._recorder.working():
            self._bindings.restore_memory()
            contents = [(each, before, _up_to_date(each)) for each, before in self._contents]
            if left := _pending(self._device):  # By an error.
                self._inputs_of(left)
                self._stand_in_for(left)
            with graphs.undisturbed(self._device):
                for tensor, earlier in self._overwritten.values():
                    graphs.hand_over(tensor, earlier)
                for tensor, held in self._held:
                    graphs.rewire(tensor, "xla::restored", held)
                for tensor, before, now in contents:
                    if now is not before:
                        graphs.hand_over(tensor, before)
        for tensor, gradient in self._gradients:
            tensor.grad = gradient
        for optimizer, state in self._states.items():
            for weight in list(filter(xlac.is_xla_tensor, optimizer.state)):
                del optimizer.state[weight]
            optimizer.state.update(state)
        self._bindings.restore_modules()
        xlac.set_random_state(self._seed, self._device)
        losses.causes.setdefault(self._device, losses.NEVER_RAN)
        del self._contents, self._bindings, self._gradients
        del self._held, self._states, self._overwritten

    def keep_state_of(self, optimizer: torch.optim.Optimizer) -> None:
        def kept(value: Any) -> Any:
            """A count of steps is on the host, where its update does run."""
            return value.clone() if isinstance(value, Tensor) and value.is_cpu else value

        if optimizer not in self._states:
            self._states[optimizer] = {
                weight: {name: kept(value) for name, value in state.items()}
                for weight, state in optimizer.state.items()
                if xlac.is_xla_tensor(weight)
            }

    def _inputs_of(self, roots: list[Tensor]) -> dict[int, Tensor]:
        """Also keeps what an op has written to below functionalization, as batch norm does."""
        inputs = xlac.inputs_of(roots)
        for root in roots:
            if (number := xlac.tensor_id(root)) in inputs:
                self._overwritten.setdefault(number, (root, inputs[number]))
        return inputs

    def _stand_in_for(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if xlac.is_dynamic(tensor):
                losses.mark_as_lost([tensor])
            else:
                graphs.hand_over(tensor, xlac.placeholder(xlac.xla_shape(tensor, "")))

    def take_over(self, run: Run, mark: Callable[[Graph], None]) -> None:
        """Leaves the run nothing to compute."""
        if run.op in ("read", "compile"):
            reader = (
                f"{_C.observed_call()[0]} running on the CPU" if is_in_a_fallback() else "a read"
            )
            found = "torch.compile" if run.op == "compile" else reader.removeprefix("aten::")
            detail = f"expected nothing that needs values under `run=False`, got {found}."
            raise python_error("profile", detail, StatusCode.FAILED_PRECONDITION)
        roots = graphs.roots_of(run.device, run.tensors)
        if roots and (graph := graphs.graph_of(roots)).roots:
            roots = list(graph.roots)
            updated = set(map(xlac.alias_id, roots)) if run.ends_step else set()
            inputs = self._inputs_of(roots).items()
            donors = [t for number, t in inputs if number in updated]
            mark(graph)
            graph.release()
            self._compile(roots, donors)
            self._stand_in_for(roots)

    def _compile(self, roots: list[Tensor], donors: list[Tensor]) -> None:
        try:
            with xlac.donating(donors, self._device):
                xlac.compile_only(roots)
        except XLA_ERRORS as failure:
            if not is_out_of_memory(failure):
                raise
            self._report._refusal = cause_of("profile", failure)  # A TPU's compiler checks this.
