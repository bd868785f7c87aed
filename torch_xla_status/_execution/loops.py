"""Finds the loop of a program that never syncs, and the place where each of its turns ends.

Note [Automatic syncs]
With no sync, each turn of a loop adds to one graph, and each read compiles all of that again. So we
watch the *sites* at which a turn can end. Once a site has shown that it is in such a loop, each
visit to it syncs (automatic_sync.py).

    an optimizer's step   it is the second with no sync of the program's between them
    a backward()          a weight has been updated twice, by hand
    a read                its graph has grown twice, by work done since the last read
    a read or an upload   much work has piled up over many visits; a lowered op counts as an upload

None of that happens in most programs that sync at each step, which so keep stock's graphs. If one
has a short inner loop, such as a critic's, its first sync shows how many visits a step has. Reads
and uploads do not count while gradients are being accumulated, and nothing counts inside a module,
an optimizer or a backward pass, since no turn ends there.
"""

import collections
import dataclasses
import sys
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.weak import WeakIdRef

from .. import _C
from .._errors.user_lines import owner_of
from .._xla import runtime, xlac
from .._xla.tensor_info import is_plain_xla_tensor, pending_among, tensor_id
from . import automatic_sync, graphs, steps

_MOST_SITES = 1024
# The most backward passes that are taken for one step, and the growth that is taken for a pile.
_MOST_PASSES, _MOST_NODES, _MOST_BYTES = 64, 2000, 32 << 20
# The most visits to one site that are taken for part of a step: between two of the program's syncs,
# and between two backward passes.
_MOST_VISITS_IN_A_STEP, _MOST_VISITS_IN_A_PASS = 8, 16


@dataclasses.dataclass
class _Stretch:
    """What a site has seen since a step last ended."""

    start: int = dataclasses.field(default_factory=_C.tracked_count)
    visits: int = 0
    passes: int = 0  # The count of backward passes at the last visit.
    visits_since_pass: int = 0
    uploaded: int = 0  # In bytes.
    pending_nodes: list[int] = dataclasses.field(default_factory=list)
    read_nodes: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    weight_ids: set[int] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class _Site:
    step: int = 0  # The count of the program's syncs at the last visit.
    visits: int = 0  # Since the program's last sync.
    visits_in_a_step: int = 0  # How many the program's own sync is expected to follow.
    always_syncs: bool = False
    # Names a weight that its last backward() reached. swap_tensors() would refuse a weak reference.
    weight: tuple[int, int] | None = None
    # For a read whose graph has grown: whether it has ever synced, and did at its last visit.
    has_synced: bool = False
    is_in_a_loop: bool = False
    reads_slices: bool = False

    @property
    def may_sync(self) -> bool:
        return self.visits > self.visits_in_a_step

    def in_step(self, step: int) -> "_Site":
        """It goes on syncing only if the program has let many turns pass before its own sync."""
        if self.visits > _MOST_VISITS_IN_A_STEP and self.always_syncs:
            return dataclasses.replace(self, step=step, visits=0, visits_in_a_step=0)
        expected = self.visits if 1 < self.visits <= _MOST_VISITS_IN_A_STEP else 0
        return _Site(step, visits_in_a_step=expected, reads_slices=self.reads_slices)


class _Device:
    def __init__(self, index: int) -> None:
        self.device = torch.device("xla", index)
        self.sites: dict[Hashable, _Site] = {}
        self.stretches: dict[Hashable, _Stretch] = {}
        self.last_end = 0  # The count of tensors when a step last ended.
        self.last_computed: set[int] = set()
        self.computed_under_spmd: set[int] = set()  # By any automatic sync, and still alive.
        self.steps = self.passes = 0  # The program's own syncs, and its backward passes.
        self.has_new_gradients = self.is_accumulating = False

    def visit(self, key: Hashable) -> tuple[_Site, _Stretch]:
        if (site := self.sites.get(key)) is None:
            if len(self.sites) >= _MOST_SITES:
                self.sites.clear()
                self.stretches.clear()
            site = self.sites[key] = _Site(self.steps)
        elif site.step != self.steps:
            site = self.sites[key] = site.in_step(self.steps)
        stretch = self.stretches.get(key) or self.stretches.setdefault(key, _Stretch())
        site.visits += 1
        stretch.visits += 1
        if stretch.passes != self.passes:
            stretch.passes, stretch.visits_since_pass = self.passes, 0
        stretch.visits_since_pass += 1
        # A loop that goes on with no backward pass is an evaluation, after a stray one.
        if stretch.visits_since_pass > _MOST_VISITS_IN_A_PASS:
            self.is_accumulating = False
        return site, stretch

    def sync(self, site: _Site, stretch: _Stretch, needed: list[Tensor]) -> None:
        start = self.last_end if stretch.visits == 1 else stretch.start
        self.begin_stretch()
        self.last_computed = automatic_sync.sync(self.device, needed, start, site.visits)
        if runtime.is_spmd():
            alive = set(map(tensor_id, _C.live_tensors(self.device.index)))
            self.computed_under_spmd = alive & (self.computed_under_spmd | self.last_computed)
        self.last_end = _C.tracked_count()

    def begin_stretch(self) -> None:
        self.stretches.clear()
        self.has_new_gradients = self.is_accumulating = False


_devices: dict[int, _Device] = {}


def _state_of(device: torch.device) -> _Device:
    index = torch.device(runtime.default_device()).index if device.index is None else device.index
    return _devices.get(index) or _devices.setdefault(index, _Device(index))


def forget() -> None:
    _devices.clear()


def before_programs_sync(device: torch.device, advances_the_seed: bool) -> None:
    if state := _devices.get(device.index):
        if advances_the_seed:
            runtime.restore_base_seed(device)
        state.begin_stretch()
        state.last_end = _C.tracked_count()
        state.steps += 1


def before_sharding(tensor: Tensor) -> None:
    """Makes a result of an automatic sync pending again, since stock refuses to shard one
    that is still on its way, or to which the compiler has given a sharding.
    """
    state = _devices.get(tensor.device.index)
    if state and state.computed_under_spmd and tensor_id(tensor) in state.computed_under_spmd:
        state.computed_under_spmd.remove(tensor_id(tensor))
        with graphs.lock_for_tracing(tensor.device):
            graphs.make_pending(tensor)
        xlac.XLAC._xla_clear_sharding(tensor)


def _caller() -> Any:
    """Returns the innermost frame outside PyTorch, torch_xla and this package."""
    frame: Any = sys._getframe()  # Autograd's thread may have no other.
    while frame.f_back and owner_of(frame.f_code.co_filename) == "framework":
        frame = frame.f_back
    return frame


def _key_of(frame: Any) -> Hashable:
    return id(frame.f_code), frame.f_lasti  # A code object is slow to hash.


def _after_optimizer(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if torch.compiler.is_compiling():
        return
    weights = steps.xla_weights(optimizer)
    # The frame above this one is that of the step, which has ended.
    if (weight := next(weights, None)) is not None and automatic_sync.is_safe(sys._getframe(2)):
        state = _state_of(weight.device)
        site, stretch = state.visit(WeakIdRef(optimizer))
        site.always_syncs |= site.visits > 1 and site.may_sync
        # Of two optimizers that share one backward pass, only the first ends a step.
        if site.always_syncs and (state.has_new_gradients or stretch.visits > 1):
            state.sync(site, stretch, [weight, *weights])
        state.is_accumulating = False


# The hook is never removed: another thread may be iterating over the hooks during `disable()`.
register_optimizer_step_post_hook(_after_optimizer)


def _nearest_weight(loss: Tensor) -> Tensor | None:
    waiting, seen = collections.deque[Any]([loss.grad_fn]), set()
    while waiting:
        if (node := waiting.popleft()) is not None and node not in seen:
            if is_plain_xla_tensor(weight := getattr(node, "variable", None)):
                return weight
            seen.add(node)
            waiting.extend(each for each, _ in node.next_functions)
    return None


def after_backward(loss: Tensor) -> None:
    if not automatic_sync.is_safe(sys._getframe()) or (weight := _nearest_weight(loss)) is None:
        return
    state = _state_of(weight.device)
    state.passes += 1
    site, stretch = state.visit(_key_of(_caller()))
    identity = id(weight), weight._cdata
    is_the_same, site.weight = site.weight in (None, identity), identity
    state.has_new_gradients, state.is_accumulating = True, is_the_same
    stretch.weight_ids = (stretch.weight_ids if is_the_same else set()) | {tensor_id(weight)}
    is_a_loop = len(stretch.weight_ids) > 2 or stretch.visits > _MOST_PASSES
    site.always_syncs |= is_a_loop and site.may_sync
    if site.always_syncs:
        state.sync(site, stretch, [weight])


def _pending_nodes(device: torch.device) -> int:
    with graphs.lock_for_tracing(device):
        roots = pending_among(_C.live_tensors(device.index))
        return len(_C.Graph(roots)) if roots else 0


def _has_grown_twice(sizes: list[int]) -> bool:
    return len(sizes) >= 3 and sizes[-3] < sizes[-2] < sizes[-1]


def _piles_up(state: _Device, site: _Site, stretch: _Stretch) -> bool:
    """Whether to sync for work that piles up. To spare time, it seldom counts that."""
    is_due = stretch.visits in (4, 8, 16, 32) or stretch.visits % 64 == 0
    if not (is_due or site.always_syncs) or state.is_accumulating or not site.may_sync:
        return False
    if not automatic_sync.is_safe(sys._getframe()):
        return False
    if not site.always_syncs:
        sizes = stretch.pending_nodes
        sizes.append(_pending_nodes(state.device))
        del sizes[1:-3]
        is_large = sizes[-1] - sizes[0] >= _MOST_NODES or stretch.uploaded >= _MOST_BYTES
        site.always_syncs = is_large and _has_grown_twice(sizes)
    return site.always_syncs


def before_new_work(device: torch.device, size: int) -> None:
    if device.type == "xla":
        state = _state_of(device)
        site, stretch = state.visit(_key_of(_caller()))
        stretch.uploaded += size
        # Under SPMD the uploads may be weights that have yet to be sharded.
        if _piles_up(state, site, stretch) and not runtime.is_spmd():
            state.sync(site, stretch, [])


def _goes_on_from_last_turn(state: _Device, tensors: list[Tensor]) -> bool:
    with graphs.lock_for_tracing(state.device):
        if _C.sync_has_run_before(state.device):
            return True
        if _C.has_run_before(graphs.Graph(graphs.roots_of_a_sync(state.device)).ir):
            return True
        return not state.last_computed.isdisjoint(graphs.inputs_of(tensors))


def _read_grows(state: _Device, site: _Site, stretch: _Stretch, tensors: list[Tensor]) -> bool:
    """Reads of ever deeper layers of one forward grow too, but then no work is added."""
    graph = graphs.graph_of(tensors).ir
    if _C.has_run_before(graph) and not site.has_synced:
        return False
    stretch.read_nodes = [*stretch.read_nodes[-2:], (len(graph), _pending_nodes(state.device))]
    return all(_has_grown_twice(list(sizes)) for sizes in zip(*stretch.read_nodes, strict=True))


def _may_read_slices(site: _Site, stretch: _Stretch) -> bool:
    """Graphs that are new, and all of one size, may differ only in which slice they read."""
    sizes = [size for size, _ in stretch.read_nodes]
    return site.reads_slices or (len(sizes) == 3 and len(set(sizes)) == 1)


def before_read(tensors: list[Tensor], has_run_before: bool) -> bool:
    """Returns whether it has synced, and so computed the tensors."""
    if not (tensors := tensors if has_run_before else pending_among(tensors)):
        return False
    state = _state_of(tensors[0].device)
    site, stretch = state.visit(_key_of(_caller()))
    syncs = _piles_up(state, site, stretch)
    may_grow = site.may_sync and (site.has_synced or not has_run_before)
    if (
        may_grow
        and not (syncs or state.is_accumulating)
        and automatic_sync.is_safe(sys._getframe())
    ):
        # A loop that starts afresh is treated as it was the first time, and so finds its graphs.
        goes_on = site.is_in_a_loop and _goes_on_from_last_turn(state, tensors)
        syncs = site.is_in_a_loop = goes_on or _read_grows(state, site, stretch, tensors)
        site.has_synced |= syncs
        if not (syncs or has_run_before or runtime.is_spmd()) and _may_read_slices(site, stretch):
            site.reads_slices |= automatic_sync.compute_slices(tensors, site.visits)
    if syncs:
        state.sync(site, stretch, tensors)
    return syncs
