"""Why a graph had to be compiled: the first way in which its calls differ from an earlier one's."""

import collections
import functools
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _C
from ..._errors.classifier import is_interruption
from ..._ops._core.records import record_of
from ..._xla import modes, runtime, xlac
from ..observing.places import Place
from .arguments import Arguments, first_change, type_text

# The op, and its line, module and autograd node. It is the same at every step of a loop.
_Role = tuple[str, object, str, str]


class Segment(NamedTuple):
    """The calls between two runs of a graph, and the place of each by its path."""

    calls: _C.Calls
    places: Mapping[int, Place]
    arguments: Mapping[int, Arguments]


class Cause(NamedTuple):
    kind: str  # "shape", "size", "number", "ops" or "inputs"
    op: str
    place: Place
    detail: str
    becomes_an_operand: bool = False  # The number does, once it has changed.


class _LocatedOp(NamedTuple):
    role: _Role
    place: Place
    replay: _C.Replay
    arguments: Arguments  # Of the model that it was made in.

    @property
    def op(self) -> str:
        name = self.replay.name.partition("::")[2].partition(".")[0]
        return name if self.place.backward_of else self.place.called_function_name(name)


class OpSequence:
    """The calls that led up to a run. They are looked at only when something is compiled."""

    def __init__(self, site: int, segments: Sequence[Segment]) -> None:
        self.site, self._segments = site, segments
        self.signature = tuple(segment.calls.signature for segment in segments)
        self.length = sum(len(segment.calls) for segment in segments)

    @functools.cached_property
    def calls(self) -> list[_LocatedOp]:
        found = []
        for calls, places, arguments in self._segments:
            for call in calls.list:
                place = places.get(call.path, Place())
                role = call.replay.name, place.line, place.module, place.backward_of
                found.append(_LocatedOp(role, place, call.replay, arguments.get(call.path, {})))
        return found

    @functools.cached_property
    def roles(self) -> collections.Counter[_Role]:
        return collections.Counter(call.role for call in self.calls)

    def likeness(self, other: "OpSequence") -> tuple[int, bool, bool]:
        unshared = len(self.roles.items() ^ other.roles.items())
        return -unshared, self.signature == other.signature, self.site == other.site


def _pairs(old: OpSequence, new: OpSequence) -> Iterator[tuple[_LocatedOp | None, _LocatedOp]]:
    """Gives each new call its counterpart, if its line ran that op as often as before."""
    earlier = collections.defaultdict(list)
    for call in reversed(old.calls):
        earlier[call.role].append(call)
    for call in new.calls:
        has_counterpart = old.roles[call.role] == new.roles[call.role]
        yield earlier[call.role].pop() if has_counterpart else None, call


def _other_shape(old: _LocatedOp, new: _LocatedOp) -> Cause | None:
    before, after = ([type_text(*each) for each in call.replay.inputs] for call in (old, new))
    if len(before) != len(after):
        detail = f"{new.op}() got {len(after)} tensors, after {len(before)}"
        return Cause("shape", new.op, new.place, detail)
    for was, now in zip(before, after, strict=True):
        if was != now:
            detail = f"an input of {new.op}() went from {was} to {now}"
            return Cause("shape", new.op, new.place, detail)
    return None


def by_argument(cause: Cause, old: OpSequence, new: OpSequence) -> Cause:
    """Words the cause as a change of the model's argument, if it is one."""
    for before, call in _pairs(old, new):
        if before and (change := first_change(before.arguments, call.arguments)):
            name, was, now = change
            # An upload comes before the model, and is known by its shapes.
            if cause.place.module or cause.detail.endswith(f"from {was} to {now}"):
                return cause._replace(kind="shape", detail=f"`{name}` went from {was} to {now}")
    return cause


def changed_shape(old: OpSequence, new: OpSequence) -> Cause | None:
    causes = (_other_shape(before, call) for before, call in _pairs(old, new) if before)
    return next(filter(None, causes), None)


def _options(call: _LocatedOp) -> dict[str, str]:
    def text(value: Any) -> str:
        return repr(value.item() if isinstance(value, Tensor) else value)

    return {name: text(value) for name, value in call.replay.options.items()}


def _other_number(old: _LocatedOp, new: _LocatedOp) -> tuple[Cause, str, str] | None:
    before = _options(old)
    for name, now in _options(new).items():
        if (was := before.get(name, now)) != now:
            detail = f"`{name}` of {new.op}() went from {was} to {now}"
            adapts = new.op == "roll" or record_of(new.replay.name).when_changing is not None
            return Cause("number", new.op, new.place, detail, adapts), was, now
    return None


def _own_graph(call: _LocatedOp) -> tuple[bytes, list[torch.Size]] | None:
    """Returns the hash of the call's graph alone, and its shapes. Most numbers are in neither."""
    try:
        with modes.above_functionalization(), modes.lazy_mode(), torch.no_grad():
            specs = call.replay.inputs
            zeros = [torch.zeros(sizes, dtype=dtype, device="xla") for sizes, dtype in specs]
            results = call.replay(zeros)
            runtime.wait(results[0].device)  # The binding would wait while it holds the GIL.
            return xlac.stock["_get_graph_hash"](results), [each.shape for each in results]
    except Exception as refusal:
        if is_interruption(refusal):
            raise
        return None


def _uses_of_numbers(graph: OpSequence) -> collections.Counter[str]:
    return collections.Counter(text for call in graph.calls for text in _options(call).values())


def first_difference(old: OpSequence, new: OpSequence, on_host: Container[str]) -> Cause | None:
    """Returns the first call that surely made the graph another. `on_host` names the fallbacks."""
    for before, call in _pairs(old, new):
        if before is None:
            was, now = old.roles[call.role], new.roles[call.role]
            detail = f"the calls of {call.op}() went from {was} to {now}"
            return Cause("ops", call.op, call.place, detail)
        if cause := _other_shape(before, call):
            return cause
        # To replay either would run a graph, or move the random state.
        if call.replay.name in on_host or call.replay.is_random:
            continue
        if number := _other_number(before, call):
            old_graph, new_graph = _own_graph(before), _own_graph(call)
            if old_graph and new_graph and old_graph[1] != new_graph[1]:
                return number[0]._replace(kind="size")
            if old_graph != new_graph:
                return number[0]
    for call in old.calls:
        if call.role not in new.roles:
            detail = f"the calls of {call.op}() went from {old.roles[call.role]} to 0"
            return Cause("ops", call.op, call.place, detail)
    return None


def likely_number(old: OpSequence, new: OpSequence) -> Cause | None:
    """Returns a random op's new number, or one that now equals another or no longer does.

    torch_xla passes equal numbers as one input.
    """
    old_uses, new_uses = _uses_of_numbers(old), _uses_of_numbers(new)
    for before, call in _pairs(old, new):
        if before and (number := _other_number(before, call)):
            cause, was, now = number
            if call.replay.is_random:
                return cause
            if old_uses[was] != new_uses[now]:
                shared = now if new_uses[now] > old_uses[was] else was
                return cause._replace(detail=f"{cause.detail}, and another op uses {shared} too")
    return None
