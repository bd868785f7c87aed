"""Finds the roots and the graph of a run, and edits a pending tensor's node."""

import collections
import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence

import torch
import torch_xla
from torch import Tensor

from .. import _C
from .._xla import modes, runtime, xlac
from .._xla.emit import identity
from .._xla.interrupts import uninterruptible
from .._xla.tensor_info import (
    has_buffer,
    has_node,
    is_placeholder,
    need_materialization,
    pending_among,
    tensor_id,
    xla_shape,
)

DEFERRED = "xla::not_supported"
COLLECTIVES = [
    "xla::cross_replica_sum",
    "xla::all_gather",
    "xla::all_to_all",
    "xla::reduce_scatter",
    "xla::collective_permute",
    "xla::send",
    "xla::recv",
]
# One lock for each device. A run holds it, since stock leaves the roots without a graph or a value
# for a while. So does code that makes temporary tensors, which a sync would compute.
device_locks: dict[int, threading.RLock] = collections.defaultdict(threading.RLock)


def lock_for_execution(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """The device's lock. A run in eager mode takes none: `modes._eager_flag` must come first."""
    return contextlib.nullcontext() if modes.is_eager() else device_locks[device.index]


def lock_for_tracing(device: torch.device) -> contextlib.AbstractContextManager[object]:
    """Keeps other threads' runs out of the block, and in eager mode switches to lazy mode."""
    return _lazily_locked(device) if modes.is_eager() else device_locks[device.index]


@uninterruptible
def _lazily_locked(device: torch.device) -> Iterator[None]:
    with modes.lazy_mode(), device_locks[device.index]:
        yield


def _never_gets_a_value(tensor: Tensor) -> bool:
    """Whether it is a placeholder, as torch.compile and scan leave behind. To run one aborts."""

    def has_none() -> bool:
        if has_node(tensor):
            return bool(graph_of([tensor]).ir.roots_without_values())
        return is_placeholder(tensor)

    if has_none():
        runtime.wait(tensor.device)  # Until then, a result that is on its way has no value either.
    return has_none()


def _make_root_of_copy(copy: Tensor, is_pending: bool) -> bool:
    """Returns whether a run must compute a copy or a clone, to give it a buffer of its own.

    Ctrl-C may come between any two steps, so each can be done again.
    """
    if is_pending:
        return True
    if not _C.has_copy_source(copy):
        if not has_buffer(copy):  # A clone of a computed tensor is not pending, yet it is a root.
            return True
        _C.forget_clone(copy)  # It has its buffer, and has_buffer() is slow.
        return False
    if _never_gets_a_value(copy):
        return False
    # Except for clone(), stock lets a copy share its source's buffer, and an in-place update of
    # either would donate it. So we put a node between them.
    with lock_for_tracing(copy.device):
        if has_buffer(copy):  # A sync would donate it to that node.
            inputs_of([copy], read_only=True)
        wrap_in_identity(copy, "xla::copied", copy)
    return True


def _roots_by_id(tensors: list[Tensor]) -> dict[int, Tensor]:
    flags = need_materialization(tensors)
    for position in _C.copies_among(tensors):
        flags[position] = _make_root_of_copy(tensors[position], flags[position])
        _C.forget_copy_source(tensors[position])
    roots = list(itertools.compress(tensors, flags))
    return dict(zip(map(tensor_id, roots), roots, strict=True))


def roots_among(tensors: list[Tensor]) -> list[Tensor]:
    """Returns the tensors that a run of these computes, each once."""
    return list(_roots_by_id(tensors).values())


def roots_of_a_sync(device: torch.device) -> list[Tensor]:
    """Returns a sync's roots in stock's order, with the deferred ones that it skips."""
    roots = _roots_by_id(_C.live_tensors(device.index))
    return [roots[key] for key in sorted(roots)]


def roots_of(device: torch.device, tensors: Sequence[Tensor] | None) -> list[Tensor]:
    """Returns what a run of the tensors computes, or a sync for None."""
    return roots_of_a_sync(device) if tensors is None else roots_among(list(tensors))


class Graph:
    """The roots that a run computes, and their IR. Make and change it under `lock_for_tracing`."""

    def __init__(self, roots: list[Tensor]) -> None:
        self.ir = _C.Graph(roots)
        self.roots = [roots[position] for position in self.ir.outputs]
        self.is_salted = False

    def at(self, positions: Sequence[int]) -> list[Tensor]:
        return [self.roots[position] for position in positions]

    def release(self) -> None:
        """Lets go of the tensors and the nodes, though a traceback may keep this object."""
        self.roots.clear()
        del self.ir

    def communicates(self) -> bool:
        """Whether computing it needs other ranks to take part."""
        is_shared = torch_xla.runtime.is_spmd() and torch_xla.runtime.process_count() > 1
        return is_shared or self.ir.has(COLLECTIVES)


def graph_of(tensors: list[Tensor]) -> Graph:
    """Returns the graph of tensors that each have a node.

    For a computed tensor without one, stock would make a node, and with that change its buffer's
    owner.
    """
    with lock_for_tracing(tensors[0].device):
        return Graph(tensors)


def pending_on(device: torch.device) -> list[Tensor]:
    """Returns what a sync would compute."""
    with lock_for_tracing(device):
        roots = roots_of_a_sync(device)
        return list(Graph(roots).roots) if roots else []


def communicates(tensors: Sequence[Tensor]) -> bool:
    pending = pending_among(tensors)
    return bool(pending) and graph_of(pending).communicates()


def reads_data(tensor: Tensor) -> bool:
    """Whether it has a buffer, or is computed from one."""
    return not pending_among([tensor]) or graph_of([tensor]).ir.has(["xla::device_data"])


def has_channels_last(tensor: Tensor) -> bool:
    """Whether the CPU device will lay the tensor out channels last, as near a convolution."""
    if not pending_among([tensor]):
        return False
    sources = ["aten::convolution", "xla::channels_last"]
    with lock_for_tracing(tensor.device):
        return _C.has_nearby_ancestor([tensor], sources, "aten::permute")


def watch(tensor: Tensor) -> _C.Pending:
    """Returns a watch on the op that computes a pending tensor."""
    return _C.Pending(graph_of([tensor]).ir)


def wrap_in_identity(tensor: Tensor, op: str, source: Tensor, name: str = "identity") -> None:
    """Makes `tensor` an identity node of `source`, of kind `op`. Its id and sharding stay."""
    _C.set_ir_value(tensor, identity(op, source, name))


def deferred(tensor: Tensor) -> Tensor | None:
    """Returns a tensor with the same graph, which no sync computes; see Note [A run that fails].

    Returns None for int4, for which stock has no tensor, and for int16 where stock adds a
    conversion.
    """
    is_widened = tensor.dtype == torch.int16 and _C.current_target() == _C.Target.NEURON
    is_int4 = tensor.dtype == torch.int8 and xla_shape(tensor, "")["type"] == "s4"
    return None if is_widened or is_int4 else identity(DEFERRED, tensor)


def make_pending(tensor: Tensor) -> None:
    """Makes a deferred tensor pending again, so that the next sync computes it."""
    wrap_in_identity(tensor, "xla::restored", tensor)


def inputs_of(roots: list[Tensor], read_only: bool = False) -> dict[int, Tensor]:
    """Returns the buffers that their graph reads, by the id of the tensor that has each.

    No sync donates a buffer that has been made `read_only`.
    """
    # The binding makes a new tensor for each buffer, and stock takes that for the buffer's owner.
    if inputs := dict(zip(*xlac.XLAC._get_tensors_xla_device_data_node(roots), strict=True)):
        graph_of(list(inputs.values())).ir.set_buffer_owners(list(inputs), read_only)
    return inputs


def take_back_buffers(tensors: list[Tensor]) -> None:
    """Makes each tensor whose node is a buffer the owner of that buffer again."""
    if with_nodes := list(filter(has_node, tensors)):
        graph = graph_of(with_nodes)
        graph.ir.set_buffer_owners(list(map(tensor_id, graph.roots)), False)


def assign(tensor: Tensor, source: Tensor) -> None:
    """Gives `tensor` the value of `source`, and the ownership of its buffer, if it has one."""
    with lock_for_tracing(tensor.device):
        _C.set_ir_value(tensor, source)
        _C.note_write(tensor)
        Graph([tensor]).ir.set_buffer_owners([tensor_id(tensor)], False)
