"""Patches of the `_XLAC` bindings that run, hash or discard a graph. See Note [Running a graph]."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .. import _C
from .._errors import StatusError, classifier, python_error
from .._xla import runtime, xlac
from .._xla.features import Feature
from .._xla.patches import Function, always, patch
from .._xla.tensor_info import is_xla_tensor, pending_among
from . import graphs, loops, lost_tensors, recovery, steps, tracking
from .entry import Execution, prepare_graph


def _patch(*bindings: str) -> Callable[[Function], Function]:
    def declare(ours: Function) -> Function:
        for name in bindings:
            patch(xlac.XLAC, name, when=always, used_by=list(Feature))(ours)
        return ours

    return declare


def _device(name: str = "") -> torch.device:
    return torch.device(name if ":" in name else runtime.default_device())


def _xla_tensors(values: Iterable[Any]) -> list[torch.Tensor]:
    return list(filter(is_xla_tensor, values))


def _sync(finishes_the_step: bool) -> Function:
    def sync(stock: Function, /, device: str = "", *args: Any, **kwargs: Any) -> Execution[Any]:
        call_stock = partial(stock, device, *args, **kwargs)
        loops.before_programs_sync(target := _device(device), finishes_the_step)
        try:
            return (yield partial(_C.execute, "sync", target, None, call_stock))
        except StatusError:
            # `torch_xla.sync()` would go on to run the step's closures and to reset the token.
            if finishes_the_step and not graphs.pending_on(_device(device)):
                steps.run_step_closures()
            raise
        except BaseException:  # A signal's handler may have cut in before the step was ended.
            steps.drop_snapshots(_device(device))
            raise

    return sync


def _on_given_tensors(kind: str) -> Function:
    def run_graph(stock: Function, /, *args: Any, **kwargs: Any) -> Execution[Any]:
        tensors = _xla_tensors(args[0] if args else kwargs["tensors"])
        device = tensors[0].device if tensors else _device()
        return (yield partial(_C.execute, kind, device, tensors, partial(stock, *args, **kwargs)))

    return run_graph


_patch("_xla_step_marker")(_sync(finishes_the_step=True))
_patch("_xla_sync_live_tensors")(_sync(finishes_the_step=False))
_patch("_xla_sync_multi")(_on_given_tensors("sync"))
_patch("_xla_get_cpu_tensors")(_on_given_tensors("read"))
_patch("_xla_warm_up_cache")(_on_given_tensors("compile"))


@_patch("_xla_wait_device_ops")
def wait_device_ops(stock: Function, /, *args: Any, **kwargs: Any) -> Execution[Any]:
    """It runs no graph, but raises the failure of one that has run in the background."""
    call_stock = partial(stock, *args, **kwargs)
    return (yield partial(_C.execute, "wait_device_ops", _device(), [], call_stock))


@dataclasses.dataclass
class _CompiledGraph:
    # Whether CPU may hold a result's dimensions out of order; see Note [CPU's strides].
    permutes: bool | None = None


@lru_cache(maxsize=4096)
def _compiled_graph(graph_hash: bytes) -> _CompiledGraph:
    return _CompiledGraph()


@_patch("_get_graph_hash")
def get_graph_hash(stock: Function, tensors: Sequence[torch.Tensor]) -> bytes:
    """torch.compile finds its program by this hash, so any salt must be added first."""
    if ours := _xla_tensors(tensors):
        prepare_graph(ours[0].device, ours)
    compiled = _compiled_graph(graph_hash := stock(tensors))
    compiled.permutes = compiled.permutes or any(map(_C.may_be_permuted, ours))
    return graph_hash


@_patch("_run_cached_graph")
def run_cached_graph(stock: Function, graph_hash: bytes, inputs: list[Any]) -> Execution[Any]:
    """Runs a graph that torch.compile has compiled."""
    call_stock = partial(stock, graph_hash, inputs)
    _C.track(results := (yield partial(_C.execute, "compile", _device(), [], call_stock)))
    permutes = _compiled_graph(graph_hash).permutes is not False
    if permutes or any(map(_C.may_be_permuted, _xla_tensors(inputs))):
        for result in results:
            _C.mark_strides_unknown(result)
    return results


@patch(xlac.XLAC, "_clear_pending_irs", when=always, used_by=tracking.USED_BY)
def clear_pending_irs(stock: Function, device: str) -> None:
    """torch.compile discards what it has traced. Stock would discard deferred graphs with that."""
    if observer := _C.get_observer():
        observer.on_discard()
    if not recovery.has_deferred_tensors():
        return stock(device)
    lost_tensors.mark_as_lost(pending_among(graphs.pending_on(_device(device))))


def compute_each(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The bindings below run a graph for each pending tensor among their arguments."""
    for tensor in _xla_tensors(pytree.tree_leaves((args, kwargs))):
        if graph := prepare_graph(tensor.device, [tensor]):
            lost_tensors.raise_if_inputs_are_lost("read", tensor.device, graph)
    return stock(*args, **kwargs)


@_patch("_get_local_shards", "_get_local_shard_replica_and_indices")
def get_shards(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Stock fails on a tensor that the last sync is still computing."""
    xlac.XLAC._xla_wait_device_ops([])
    return compute_each(stock, *args, **kwargs)


@_patch("_run_stablehlo")
def run_stablehlo(stock: Function, /, *args: Any, **kwargs: Any) -> Any:
    return tracking.track_results(compute_each, stock, *args, **kwargs)


@_patch("_to_dlpack")
def to_dlpack(stock: Function, tensor: torch.Tensor) -> Any:
    """Whoever takes the capsule may write to the tensor's buffer."""
    try:
        return compute_each(partial(tracking.track_writes, stock), tensor)
    except RuntimeError as error:
        if not classifier.has_several_buffers(error):
            raise
        detail = f"expected a tensor with one buffer, got {_C.describe(tensor)} under SPMD."
        raise python_error("to_dlpack", detail) from None
