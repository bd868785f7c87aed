"""The ops traced since the last sync, as a graph that can be walked and run again.

A result owns its op, and an op its inputs' ops, as in torch_xla's own graph. So what the program
drops is dropped here too, and no tensor becomes an output of the step for our sake.
"""

import dataclasses
import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .._runtime import xlac
from .places import Place


class Repeat(Protocol):
    """Makes a call again, on other tensors of these shapes and dtypes."""

    inputs: list[tuple[list[int], torch.dtype]]

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]: ...


@dataclasses.dataclass(eq=False, slots=True)
class Leaf:
    """An input that no recorded op made, kept for a search that needs its values."""

    tensor: Tensor
    was_pending: bool


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    number: int
    op: str
    place: Place
    repeat: Repeat
    inputs: list["Edge"]
    seed: int | None = None  # The device's random state before a random op.
    reads: bool = False  # It ran on the host.
    is_looked_at: bool = False  # A result that descends from it was tested for NaN.

    def __str__(self) -> str:
        return f"{self.op}() {self.place}"


Result = tuple[Node, int]
Edge = Result | Leaf | None


class _Entry(weakref.ref[Tensor]):
    __slots__ = ("is_shard", "key", "number", "result")
    key: int
    number: int
    result: Result | None
    is_shard: bool

    def tensor(self) -> Tensor | None:
        if (tensor := self()) is not None:
            tensor._fix_weakref()  # type: ignore[attr-defined]
        return tensor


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


class Trail:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._numbers = itertools.count()
        self._start = 0
        self.wiring = 0  # A hash of how the ops since the last run of a graph are connected.
        self.length = 0
        self.largest: tuple[float, str, Place] | None = None

    def _forget(self, entry: Any) -> None:
        key = entry.key
        if self._entries.get(key) is entry:
            del self._entries[key]

    def _enter(self, tensor: Tensor, result: Result | None, is_shard: bool = False) -> _Entry:
        entry = self._entries[id(tensor)] = _Entry(tensor, self._forget)
        entry.key, entry.number = id(tensor), next(self._numbers)
        entry.result, entry.is_shard = result, is_shard
        return entry

    def add(
        self,
        node: Node,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
        size: float,
        keep: Callable[[Tensor], Leaf] | None,
    ) -> bool:
        """Returns whether the op works on one shard, in a region of manual sharding."""
        is_shard, numbers = False, []
        entries = [self._entries.get(id(tensor)) or self._enter(tensor, None) for tensor in inputs]
        for entry in entries:
            is_shard = is_shard or entry.is_shard
            numbers.append(entry.number - self._start)
        for entry, tensor in zip(entries, inputs, strict=True):
            node.inputs.append(entry.result or (keep(tensor) if keep and not is_shard else None))
        node.number = next(self._numbers)
        for index, output in enumerate(outputs):
            self._enter(output, None if is_shard else (node, index), is_shard)
        self.wiring = hash((self.wiring, node.op, *numbers))
        self.length += 1
        if self.largest is None or size > self.largest[0]:
            self.largest = size, node.op, node.place
        return is_shard

    def mark_shard(self, tensor: Tensor) -> None:
        self._enter(inner(tensor), None, is_shard=True)

    def cut(self, tensor: Tensor) -> None:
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
        return xlac.pending([tensor for tensor in self.live() if tensor.device == device])

    def position_of(self, tensor: Tensor) -> int | None:
        entry = self._entries.get(id(tensor))
        return entry.number - self._start if entry else None

    def restart_wiring(self) -> None:
        self._start, self.wiring = next(self._numbers), 0

    def clear(self) -> None:
        self._entries.clear()
        self.length, self.largest = 0, None
        self.restart_wiring()
