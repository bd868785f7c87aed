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

_COLLECTIVES = [
    "xla::cross_replica_sum",
    "xla::all_gather",
    "xla::all_to_all",
    "xla::reduce_scatter",
    "xla::collective_permute",
    "xla::send",
    "xla::recv",
]
# A sync holds its device's, since it would compute the tensors that we make for a moment.
sync_locks: dict[int, threading.RLock] = collections.defaultdict(threading.RLock)


@contextlib.contextmanager
def undisturbed(device: torch.device) -> Iterator[None]:
    """No graph runs on the device during the block."""
    with xlac.lazy_mode(), sync_locks[device.index]:
        yield


def _roots_by_id(tensors: list[Tensor]) -> dict[int, Tensor]:
    flags = xlac.need_computing(tensors)
    # A clone of a computed tensor is not pending, yet a run gives it a buffer of its own.
    for position in _C.clones_among(tensors):
        if flags[position] or not xlac.has_buffer(tensors[position]):
            flags[position] = True
        else:
            _C.forget_clone(tensors[position])  # Asking is slow.
    roots = list(itertools.compress(tensors, flags))
    return dict(zip(map(xlac.tensor_id, roots), roots, strict=True))


def roots_among(tensors: list[Tensor]) -> list[Tensor]:
    """Returns the tensors that a run of these computes, each once."""
    return list(_roots_by_id(tensors).values())


def roots_of_a_sync(device: torch.device) -> list[Tensor]:
    """Returns them in the sync's order."""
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


def hand_over(tensor: Tensor, source: Tensor) -> None:
    """Gives `tensor` the buffer of `source` as its own, which its next update may take."""
    with undisturbed(tensor.device):
        _C.rewire(tensor, source)
        if (graph := Graph([tensor])).roots:
            graph.nodes.give_buffer_to(xlac.tensor_id(tensor))
