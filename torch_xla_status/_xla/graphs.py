"""The graph that a run would compute: its roots, and its nodes through csrc/record/graph.h."""

import collections
import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence

import torch
import torch_xla
from torch import Tensor

from .. import _C
from . import xlac
from .emit import through
from .interrupts import uninterruptible

DORMANT = "xla::not_supported"
_COLLECTIVES = [
    "xla::cross_replica_sum",
    "xla::all_gather",
    "xla::all_to_all",
    "xla::reduce_scatter",
    "xla::collective_permute",
    "xla::send",
    "xla::recv",
]
# A run holds its device's. Stock empties a run's tensors for a while, and a sync would compute the
# tensors that we make for a moment.
_locks: dict[int, threading.RLock] = collections.defaultdict(threading.RLock)


def lock_of(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Eager mode's flag must be taken first, so there a run goes without the lock."""
    return contextlib.nullcontext() if xlac.is_eager() else _locks[device.index]


def undisturbed(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """No graph runs on the device during the block."""
    return _lazily_locked(device) if xlac.is_eager() else _locks[device.index]


@uninterruptible
def _lazily_locked(device: torch.device) -> Iterator[None]:
    with xlac.lazy_mode(), _locks[device.index]:
        yield


def _never_gets_a_value(tensor: Tensor) -> bool:
    """Whether it is a placeholder, as torch.compile and scan leave behind. To run one aborts."""

    def has_none() -> bool:
        if xlac.has_node(tensor):
            return bool(graph_of([tensor]).nodes.roots_without_values())
        return xlac.is_placeholder(tensor)

    if has_none():
        xlac.wait(tensor.device)  # Until then, a result that is on its way has no value either.
    return has_none()


def _roots_by_id(tensors: list[Tensor]) -> dict[int, Tensor]:
    flags = xlac.need_computing(tensors)
    # A clone of a computed tensor is not pending, yet a run gives it a buffer of its own.
    for position in _C.clones_among(tensors):
        if _C.forget_source(copy := tensors[position]):
            if not flags[position] and _never_gets_a_value(copy):
                continue
            # Stock gives any other copy its source's buffer, which an update of either would take.
            if not flags[position]:
                with undisturbed(copy.device):
                    claims_the_buffer = xlac.has_buffer(copy)
                    rewire(copy, "xla::copied", copy)
                    if claims_the_buffer:  # A sync would donate it to this node.
                        inputs_of([copy], read_only=True)
            flags[position] = True
        elif flags[position] or not xlac.has_buffer(copy):
            flags[position] = True
        else:
            _C.forget_clone(copy)  # Asking is slow.
    roots = list(itertools.compress(tensors, flags))
    return dict(zip(map(xlac.tensor_id, roots), roots, strict=True))


def roots_among(tensors: list[Tensor]) -> list[Tensor]:
    """Returns the tensors that a run of these computes, each once."""
    return list(_roots_by_id(tensors).values())


def roots_of_a_sync(device: torch.device) -> list[Tensor]:
    """Returns them in the sync's order, with the dormant ones that it skips."""
    roots = _roots_by_id(_C.live_tensors(device.index))
    return [roots[tensor_id] for tensor_id in sorted(roots)]


def roots_of(device: torch.device, tensors: Sequence[Tensor] | None) -> list[Tensor]:
    """Returns what a run of the tensors computes, or a sync for None."""
    return roots_of_a_sync(device) if tensors is None else roots_among(list(tensors))


class Graph:
    """It must be made, and changed, where it is `undisturbed()`."""

    def __init__(self, roots: list[Tensor]) -> None:
        self.nodes = _C.Graph(xlac.token_over(roots))
        self.roots = (
            roots
            if self.nodes.count == len(roots)
            else [roots[position] for position in self.nodes.computed]
        )

    def at(self, positions: Sequence[int]) -> list[Tensor]:
        return [self.roots[position] for position in positions]

    def release(self) -> None:
        """Lets go of the tensors and the nodes, though a traceback may keep this object."""
        self.roots.clear()
        del self.nodes

    def communicates(self) -> bool:
        """Whether computing it needs other ranks to take part."""
        is_shared = torch_xla.runtime.is_spmd() and torch_xla.runtime.process_count() > 1
        return is_shared or self.nodes.has(_COLLECTIVES)


def graph_of(tensors: list[Tensor]) -> Graph:
    """Each tensor must have a node. Giving it one would change whose buffer stock takes it for."""
    with undisturbed(tensors[0].device):
        return Graph(tensors)


def pending_on(device: torch.device) -> list[Tensor]:
    """Returns what a sync would compute."""
    with undisturbed(device):
        roots = roots_of_a_sync(device)
        return list(Graph(roots).roots) if roots else []


def communicates(tensors: Sequence[Tensor]) -> bool:
    pending = xlac.pending(tensors)
    return bool(pending) and graph_of(pending).communicates()


def has_channels_last(tensor: Tensor) -> bool:
    """Whether the CPU device computes it so: it does a convolution, and what is fused with one."""
    if not xlac.pending([tensor]):
        return False
    sources = ["aten::convolution", "xla::channels_last"]
    with undisturbed(tensor.device):
        return _C.follows(xlac.token_over([tensor]), sources, "aten::permute")


def watch(tensor: Tensor) -> _C.Pending:
    """Returns a watch on the op that computes a pending tensor."""
    return _C.Pending(graph_of([tensor]).nodes)


def rewire(tensor: Tensor, op: str, source: Tensor, name: str = "identity") -> None:
    """Has `tensor` be computed from `source`. It keeps its id, its sharding and what it updates."""
    _C.rewire(tensor, through(op, source, name))


def dormant(tensor: Tensor) -> Tensor | None:
    """Returns a tensor with the same graph, which no sync computes: stock skips this op as a root.

    Stock has no tensor for an int4 result, and where it widens int16 it adds a conversion on top.
    """
    is_widened = tensor.dtype == torch.int16 and _C.current_target() == _C.Target.NEURON
    is_int4 = tensor.dtype == torch.int8 and xlac.xla_shape(tensor, "")["type"] == "s4"
    return None if is_widened or is_int4 else through(DORMANT, tensor)


def wake(tensor: Tensor) -> None:
    """Makes a dormant tensor pending again."""
    rewire(tensor, "xla::restored", tensor)


def inputs_of(roots: list[Tensor], read_only: bool = False) -> dict[int, Tensor]:
    """Returns the buffers that their graph reads, by the id of the tensor that has each.

    No sync donates a buffer that has been made `read_only`.
    """
    if inputs := xlac.inputs_of(roots):
        graph_of(list(inputs.values())).nodes.set_owners(list(inputs), read_only)
    return inputs


def hand_over(tensor: Tensor, source: Tensor) -> None:
    """Gives `tensor` the value of `source`. A buffer becomes its own, for its next update."""
    with undisturbed(tensor.device):
        _C.rewire(tensor, source)
        _C.forget_values(tensor)
        Graph([tensor]).nodes.set_owners([xlac.tensor_id(tensor)], False)
