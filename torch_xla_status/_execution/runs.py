"""Stands around everything that runs a graph: syncs, reads and compiled functions."""

import contextlib
import dataclasses
import enum
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import StatusError, python_error
from .._errors.classifier import XLA_ERRORS, execution_error, is_interruption
from .._xla import runtime, tensor_info, xlac
from .._xla.features import Feature
from .._xla.patches import Function, always, patch
from . import graphs, launching, lost_tensors, recovery, steps
from .graphs import Graph
from .launching import Launch

Result = TypeVar("Result")


@dataclasses.dataclass
class Run:
    op: str  # Its name in errors, such as "sync" or "read".
    tensors: Sequence[torch.Tensor] | None  # What it computes, or None for every live tensor.
    device: torch.device
    # What a listener adds here is handed the graph just before it runs.
    on_graph: list[Callable[[Graph], None]] = dataclasses.field(default_factory=list)

    @property
    def ends_step(self) -> bool:
        return self.tensors is None


class Stage(enum.Enum):
    """The order in which listeners hear of a run. Each stands around those that follow."""

    REPORT = enum.auto()  # Raises what went wrong in the run and was put aside.
    REFUSE = enum.auto()  # Stops a graph that cannot run.
    OBSERVE = enum.auto()


# It is called before the run, and may return a block for the run to take place in.
Listener = Callable[[Run], contextlib.AbstractContextManager[None] | None]
_listeners: dict[Stage, list[Listener]] = {stage: [] for stage in Stage}


def listen(stage: Stage, listener: Listener) -> None:
    _listeners[stage].append(listener)


def _device_named(name: str) -> torch.device:
    return torch.device(name if ":" in name else runtime.default_device())


def _running(
    op: str,
    tensors: Sequence[torch.Tensor] | None,
    action: Callable[[], Result],
    device: str = "",
) -> Launch[Result]:
    """`action` computes `tensors`, or every live tensor of `device` for None."""
    where = tensors[0].device if tensors else _device_named(device)
    if tensors is None:
        _C.note_sync(where)
    elif tensors and op != "compile":
        _C.note_graph(where)
    this = Run(op, tensors, where)
    try:
        with contextlib.ExitStack() as stack:
            for listeners in _listeners.values():
                for listener in listeners:
                    if block := listener(this):
                        stack.enter_context(block)
            return (yield from launching.launch(op, where, tensors, action, this.on_graph))
    except XLA_ERRORS as failure:
        if isinstance(failure, StatusError) or is_interruption(failure):
            raise
        raise execution_error(op, failure) from failure


def compute(op: str, tensors: Sequence[torch.Tensor]) -> None:
    _C.run_generator(_running(op, tensors, functools.partial(runtime.sync_tensors, tensors)))


class _Reads(threading.local):
    are_refused = False
    was_refused = False


_reads = _Reads()


def read(tensors: Sequence[torch.Tensor], copy: Callable[[], None]) -> Launch[None]:
    if _reads.are_refused:
        _reads.was_refused = True
        raise python_error("read", "expected no use of a value that is only being traced.")
    return _running("read", tensors, copy)


def unless_it_reads(trace: Callable[[], Result]) -> Result | None:
    """Calls `trace`, and stops it at its first read: its tensors' values mean nothing."""
    outer = _reads.are_refused, _reads.was_refused
    _reads.are_refused, _reads.was_refused = True, False
    try:
        result = trace()
        return None if _reads.was_refused else result
    except Exception:
        if not _reads.was_refused:
            raise
        return None
    finally:
        _reads.are_refused, _reads.was_refused = outer


def _xla_tensors(values: Any) -> list[torch.Tensor]:
    return list(filter(tensor_info.is_xla_tensor, values))


def _runs_a_graph(*bindings: str) -> Callable[[Function], Function]:
    def declare(ours: Function) -> Function:
        for name in bindings:
            patch(xlac.XLAC, name, when=always, also_for=[Feature.KERNELS, Feature.TOOLS])(ours)
        return ours

    return declare


@_runs_a_graph("_xla_sync_live_tensors")
def sync_everything(stock: Function, /, *args: Any, **kwargs: Any) -> Launch[Any]:
    device = args[0] if args else kwargs.get("device", "")
    return _running("sync", None, functools.partial(stock, *args, **kwargs), device)


@_runs_a_graph("_xla_step_marker")
def end_step(stock: Function, /, *args: Any, **kwargs: Any) -> Launch[Any]:
    """An error that comes after the graph has run would cut `torch_xla.sync()` short."""
    try:
        return (yield from sync_everything(stock, *args, **kwargs))
    except StatusError:
        if not graphs.pending_on(_device_named(args[0] if args else kwargs.get("device", ""))):
            steps.finish_step()
        raise


def _on_its_tensors(op: str) -> Function:
    def run_graph(stock: Function, /, *args: Any, **kwargs: Any) -> Launch[Any]:
        tensors = _xla_tensors(args[0] if args else kwargs["tensors"])
        return _running(op, tensors, functools.partial(stock, *args, **kwargs))

    return run_graph


_runs_a_graph("_xla_sync_multi")(_on_its_tensors("sync"))
_runs_a_graph("_xla_get_cpu_tensors")(_on_its_tensors("read"))
_runs_a_graph("_xla_warm_up_cache")(_on_its_tensors("compile"))


@dataclasses.dataclass
class _Program:
    """What is known of a program of torch.compile's."""

    permutes: bool | None = None  # Whether CPU may hold a result's dimensions out of order.


@functools.lru_cache(maxsize=4096)
def _program_with(graph_hash: bytes) -> _Program:
    return _Program()


@_runs_a_graph("_run_cached_graph")
def run_cached_graph(stock: Function, graph_hash: bytes, inputs: list[Any]) -> Launch[Any]:
    results = yield from _running("compile", [], functools.partial(stock, graph_hash, inputs))
    _C.track(results)
    permutes = _program_with(graph_hash).permutes is not False
    if permutes or any(map(_C.may_be_permuted, _xla_tensors(inputs))):
        for result in results:
            _C.forget_strides(result)
    return results


@_runs_a_graph("_xla_wait_device_ops")
def wait_device_ops(stock: Function, /, *args: Any, **kwargs: Any) -> Launch[Any]:
    return _running("wait_device_ops", [], functools.partial(stock, *args, **kwargs))


@_runs_a_graph("_get_graph_hash")
def graph_hash(stock: Function, tensors: Sequence[torch.Tensor]) -> bytes:
    """torch.compile finds its program by this hash."""
    if ours := _xla_tensors(tensors):
        launching.graph_to_run(ours[0].device, ours)
    program = _program_with(found := stock(tensors))
    program.permutes = program.permutes or any(map(_C.may_be_permuted, ours))
    return found


@_runs_a_graph(
    "_get_local_shards", "_get_local_shard_replica_and_indices", "_run_stablehlo", "_to_dlpack"
)
def compute_each(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    """These run a graph for each pending tensor among their arguments."""
    for tensor in _xla_tensors(pytree.tree_leaves((args, kwargs))):
        if graph := launching.graph_to_run(tensor.device, [tensor]):
            lost_tensors.refuse("read", tensor.device, graph)
    return stock(*args, **kwargs)


@patch(xlac.XLAC, "_clear_pending_irs", when=lambda *_, **__: recovery.has_deferred_tensors())
def clear_pending(stock: Function, device: str) -> None:
    """torch.compile discards what it has traced. Stock would discard deferred graphs with that."""
    lost_tensors.mark_as_lost(tensor_info.pending(graphs.pending_on(_device_named(device))))
