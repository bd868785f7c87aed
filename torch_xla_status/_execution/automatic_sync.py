"""Ends a step for a program that never syncs, if that is safe. See Note [Automatic syncs]."""

import collections
import functools
import itertools
import os
import threading
import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .. import _C
from .._xla import features, modes, runtime, xlac
from .._xla.features import Feature
from .._xla.tensor_info import is_dynamic, tensor_id
from . import captures, entry, graphs, steps
from .graphs import Graph

SWITCH = "TORCH_XLA_STATUS_AUTO_SYNC"
_LARGE, _VERY_LARGE = 1 << 20, 1 << 28  # In bytes.
_MANY_SLICES, _LEAST_SLICES_AHEAD = 8, 64
# A graph with one of these may have been traced only to be exported, and may not run here.
_FOR_EXPORT = ["xla::custom_call", "xla::tpu_custom_call", "xla::mark_tensor", *graphs.COLLECTIVES]
_CALLS_A_MODULE = nn.Module._call_impl.__code__
_STEPS = torch.optim.Optimizer.profile_hook_step(lambda: None).__code__

# The passes of torch_xla's loaders that are under way. They sync as the program has told them to.
syncing_loaders = weakref.WeakSet[object]()
# For each thread that makes ops: when it first did, and when it last took over from another.
_threads = weakref.WeakKeyDictionary[threading.Thread, tuple[int, int]]()
_clock = itertools.count()


def note_change_of_thread() -> None:
    thread, now = threading.current_thread(), next(_clock)
    _threads[thread] = _threads.get(thread, (now,))[0], now


def _shares_the_device() -> bool:
    """A sync takes its tensors away for a while, also from another thread that is using them."""
    if len(_threads) < 2:
        return False
    thread = threading.current_thread()
    first = _threads.get(thread, (0,))[0]
    others = ((each, _threads.get(each)) for ref in _threads.keyrefs() if (each := ref()))
    return any(
        each is not thread and each.is_alive() and at and at[1] > first for each, at in others
    )


def _is_inside_a_turn(frame: Any) -> bool:
    while frame and frame.f_code is not _CALLS_A_MODULE and frame.f_code is not _STEPS:
        frame = frame.f_back
    return frame is not None or torch._C._current_autograd_node() is not None


def is_safe(frame: Any) -> bool:
    """Whether the code of this frame may be interrupted by a sync."""
    if not features.users[Feature.EXTENSION] or syncing_loaders or _is_inside_a_turn(frame):
        return False
    if (observer := _C.get_observer()) and not observer.allows_a_sync:
        return False
    return not (
        os.environ.get(SWITCH) == "0"
        or modes.is_eager()
        or runtime.has_other_ranks()
        or is_in_torch_dispatch_mode()
        or captures.is_in_a_compiled_function()
        or _shares_the_device()
    )


def _bytes_of(tensor: Tensor) -> int:
    return 0 if is_dynamic(tensor) else tensor.numel() * tensor.element_size()


def _may_not_fit(root: Tensor) -> bool:
    """XLA fuses away a tensor such as `x[:, None] - y`, unless it is asked for its value."""
    if (size := _bytes_of(root)) < _VERY_LARGE:
        return False
    memory = runtime.memory_limit(root.device) or runtime.host_memory()
    inputs = graphs.inputs_of([root]).values()
    return size > memory // 4 and all(_bytes_of(each) < size for each in inputs)


def _many_slices(graph: Graph) -> list[list[int]]:
    """Returns the positions of the roots that are slices, for each tensor that has many.

    In `for batch in x.split(n)`, each turn's graph has another offset while its batch is pending.
    """
    groups = collections.defaultdict[int, list[int]](list)
    for position, node in enumerate(graph.ir.sliced_nodes()):
        groups[node].append(position)
    return [group for node, group in groups.items() if node >= 0 and len(group) >= _MANY_SLICES]


def _with_next_slices(groups: list[list[int]], positions: list[int], turns: int) -> list[int]:
    """Returns the slices among the positions, and those that the loop is likely to use next.

    Each takes time to compile, and the loop may stop early, so their number grows with its turns.
    """
    used, ahead = set(positions), max(_LEAST_SLICES_AHEAD, 8 * turns)
    return [
        position
        for group in groups
        if not used.isdisjoint(group)
        for index, position in enumerate(group)
        if index < ahead or position in used
    ]


def compute_slices(tensors: list[Tensor], turns: int) -> bool:
    """Computes such slices if the tensors depend on one, and returns whether they do."""
    with graphs.lock_for_tracing(device := tensors[0].device):
        graph, ids = Graph(graphs.pending_on(device) or tensors), set(map(tensor_id, tensors))
        asked_for = [at for at, root in enumerate(graph.roots) if tensor_id(root) in ids]
        needed = graph.ir.roots_needed_by(asked_for)
        slices = graph.at(_with_next_slices(_many_slices(graph), needed, turns))
    entry.compute("sync", slices)
    return bool(slices)


def _wanted(graph: Graph, needed: list[Tensor], start: int, turns: int) -> list[int]:
    """Returns the positions of the roots that belong to the loop, or cost nothing to compute.

    A large tensor is left pending if it is from before the loop's turn, or is only being
    initialised. The program may have yet to shard it, or may never use it.
    """
    recent = set(map(tensor_id, _C.live_tensors(graph.roots[0].device.index, start)))
    with_data = set(graph.ir.roots_reading_data())
    for_export = set(graph.ir.roots_depending_on(_FOR_EXPORT))
    asked_for, is_sharded = set(map(tensor_id, needed)), runtime.is_spmd()
    groups = [] if is_sharded else _many_slices(graph)
    of_very_many = {at for group in groups if len(group) > _LEAST_SLICES_AHEAD for at in group}

    def may_wait(position: int, root: Tensor) -> bool:
        is_old = tensor_id(root) not in recent
        if is_old and (position in for_export or position in of_very_many):
            return True
        return (is_old or position not in with_data) and (is_sharded or _bytes_of(root) >= _LARGE)

    is_asked_for = [tensor_id(root) in asked_for for root in graph.roots]
    positions = graph.ir.roots_needed_by(
        [at for at, root in enumerate(graph.roots) if is_asked_for[at] or not may_wait(at, root)]
    )
    positions = sorted({*positions, *_with_next_slices(groups, positions, turns)})
    return [at for at in positions if is_asked_for[at] or not _may_not_fit(graph.roots[at])]


def _choose(
    device: torch.device, needed: list[Tensor], start: int, turns: int
) -> tuple[list[Tensor], bool]:
    """Returns the tensors to compute, and whether a whole sync may do it, which donates buffers."""
    # Under SPMD, a whole sync would replicate each weight that is waiting to be sharded.
    may_be_whole = not runtime.is_spmd()
    if may_be_whole and _C.sync_has_run_before(device):
        return [], True
    if not (pending := graphs.pending_on(device)):
        return [], may_be_whole
    graph = Graph(pending)
    if may_be_whole and _C.has_run_before(graph.ir):
        return [], True
    chosen = graph.at(_wanted(graph, needed, start, turns))
    if chosen and not _C.has_run_before((part := Graph(chosen)).ir):
        runtime.wait(device)  # Until then, a result that is on its way has no value either.
        placeholders = set(part.ir.roots_without_values())
        chosen = [root for position, root in enumerate(chosen) if position not in placeholders]
    return chosen, may_be_whole and len(chosen) == len(pending)


def sync(device: torch.device, needed: list[Tensor], start: int, turns: int) -> set[int]:
    """Computes `needed` and the other tensors of the turn, which began at the count `start`.

    The loop has had `turns`. Unlike torch_xla.sync(), it changes no random number and runs no step
    closure. Returns the ids of what it has computed, unless the whole graph had run before.
    """
    if observer := _C.get_observer():
        observer.on_automatic_sync()
    with graphs.lock_for_tracing(device):
        chosen, is_whole = _choose(device, needed, start, turns)
    computed = set(map(tensor_id, chosen))
    runtime.restart_random_stream(device)
    if is_whole:
        _C.execute("sync", device, None, functools.partial(runtime.start_live_tensors, device))
    else:
        entry.compute("sync", chosen)
        steps.drop_snapshots(device, has_synced=True)
    xlac.XLAC._set_all_reduce_token(str(device), None)
    return computed
