"""The op tape: the ops traced since the last sync, as a graph that can be walked and replayed.

A result owns its op, and an op its inputs' ops, as in torch_xla's own graph. So what the program
drops is dropped here too, and no tensor becomes an output of the step for our sake.
"""

import collections
import dataclasses
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Protocol

import torch
from torch import Tensor

from ..._C import Detail, OpFilter
from ..._xla import modes, runtime
from ..._xla.tensor_info import pending_among, tensor_id
from .places import Place

_MOST_BRIEF_NODES = 4096


class Replay(Protocol):
    """Makes a call again, on other tensors of these shapes and dtypes."""

    inputs: list[tuple[list[int], torch.dtype]]

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]: ...


@dataclasses.dataclass(eq=False, slots=True)
class Leaf:
    """An input that no op on the tape made, kept so that its readers can be replayed."""

    tensor: Tensor
    was_pending: bool


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    number: int
    op: str
    place: Place
    replay: Replay
    inputs: list["Edge"]
    seed: int | None = None  # The device's random state before a random op.
    ran_in_cpu_fallback: bool = False
    size: float = 0  # The bytes of its largest result.
    is_tested_for_nan: bool = False  # A result that descends from it was tested for NaN.

    def __str__(self) -> str:
        return f"{self.op}() {self.place}"


Result = tuple[Node, int]
Edge = Result | Leaf | None


class _Entry(weakref.ref[Tensor]):
    __slots__ = ("is_shard", "result")
    result: Result | None
    is_shard: bool

    def tensor(self) -> Tensor | None:
        if (tensor := self()) is not None:
            tensor._fix_weakref()  # type: ignore[attr-defined]
        return tensor


def _leaf(tensor: Tensor) -> Leaf:
    if modes.is_eager():  # An update in place is about to take its memory.
        return Leaf(runtime.fetch([tensor])[0], was_pending=False)
    return Leaf(tensor, was_pending=bool(pending_among([tensor])))


def inner(tensor: Tensor) -> Tensor:
    """Returns the tensor that kernels see, below functionalization."""
    if not torch._is_functional_tensor(tensor):
        return tensor
    return torch._from_functional_tensor(tensor)


def ancestors(nodes: Iterable[Node], stops: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """Returns the nodes and all that they descend from, in program order."""
    found, waiting = set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if node not in found and not stops(node):
            found.add(node)
            waiting += parents(node)
    return sorted(found, key=lambda node: node.number)


def parents(node: Node) -> list[Node]:
    return [edge[0] for edge in node.inputs if isinstance(edge, tuple)]


class OpTape:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._numbers = itertools.count()
        self.op_filter, self.detail = (
            OpFilter(),
            Detail.NONE,
        )  # `detail` is quicker to read here.
        # A brief tape skips ops, so its nodes cannot be found from the live tensors. This keeps
        # them.
        self.brief: collections.deque[Node] = collections.deque(maxlen=_MOST_BRIEF_NODES)

    def _enter(self, tensor: Tensor, result: Result | None, is_shard: bool = False) -> _Entry:
        # A callback written in Python would swallow an interrupt that came while it ran.
        forget = functools.partial(self._entries.pop, id(tensor))
        entry = self._entries[id(tensor)] = _Entry(tensor, forget)
        entry.result, entry.is_shard = result, is_shard
        return entry

    def add(
        self,
        node: Node,
        outputs: list[Tensor],
        inputs: list[Tensor],
        keeps_inputs: Callable[[], bool],
    ) -> bool:
        """Adds an op, and returns whether it works on one shard.

        If `keeps_inputs()`, its inputs from outside the tape are kept, so that it can be replayed.
        """
        is_shard = False
        for tensor in inputs:
            entry = self._entries.get(id(tensor)) or self._enter(tensor, None)
            is_shard = is_shard or entry.is_shard
            is_leaf = entry.result is None and not is_shard and keeps_inputs()
            node.inputs.append(_leaf(tensor) if is_leaf else entry.result)
        if is_shard:
            node.inputs.clear()
        elif self.detail == Detail.BRIEF:
            self.brief.append(node)
        node.number = next(self._numbers)
        for index, output in enumerate(outputs):
            self._enter(output, None if is_shard else (node, index), is_shard)
        return is_shard

    def set_detail(self, detail: Detail) -> None:
        change = self.detail, detail
        if change == (Detail.FULL, Detail.BRIEF) and self._entries:
            return  # A step that was begun in full is finished so.
        if change == (Detail.BRIEF, Detail.FULL):  # Its nodes have gaps, and cannot be run again.
            self._entries.clear()
        if detail == Detail.NONE:
            self.clear()
        self.detail = self.op_filter.detail = detail

    def mark_shard(self, tensor: Tensor) -> None:
        self._enter(inner(tensor), None, is_shard=True)
        self.detail = self.op_filter.detail = Detail.FULL

    def forget(self, tensor: Tensor) -> None:
        """Forgets how a tensor was made."""
        self._entries.pop(id(tensor), None)

    def result_of(self, tensor: Tensor) -> Result | None:
        entry = self._entries.get(id(tensor))
        return entry.result if entry else None

    def live(self) -> list[Tensor]:
        """Returns the tensors that the step has touched and the program still holds."""
        tensors = (entry.tensor() for entry in list(self._entries.values()) if not entry.is_shard)
        return [tensor for tensor in tensors if tensor is not None]

    def pending(self, device: torch.device) -> list[Tensor]:
        found = [tensor for tensor in pending_among(self.live()) if tensor.device == device]
        return sorted(found, key=tensor_id)

    def clear(self) -> None:
        self._entries.clear()
        self.brief.clear()
        self.op_filter.clear()
