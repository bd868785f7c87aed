"""The ranks that a collective names.

A graph that is only printed or exported may name more ranks than there are. So such a collective is
only noted at its call, and a graph that holds it is refused before it runs.
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist
import torch_xla.runtime as xr
from torch import Tensor

from .. import _C
from .._errors import StatusCode, python_error
from .._errors.user_lines import Line, user_line
from .._execution import graphs, hooks
from .._xla import runtime
from .._xla.targets import CPUS
from .._xla.tensor_info import pending_among

Groups = list[list[int]]


def integer(op: str, name: str, value: Any) -> int:
    try:
        if -(2**63) <= (number := operator.index(value)) < 2**63:
            return number
    except TypeError:
        pass
    detail = f"expected `{name}` to be a 64-bit integer, got {value!r}."
    raise python_error(op, detail, builtin=TypeError)


def lists_of_ranks(op: str, name: str, given: Any) -> Groups:
    try:
        return [[integer(op, name, rank) for rank in each] for each in given or []]
    except TypeError:
        detail = f"expected `{name}` to be a list of lists of ranks, got {given!r}."
        raise python_error(op, detail, builtin=TypeError) from None


def named_count(groups: Groups) -> int:
    return max(map(max, groups), default=-1) + 1


def checked(op: str, given: Any, have_one_size: bool = True) -> Groups:
    groups = lists_of_ranks(op, "groups", given)
    # XLA wants each rank in a group. We cannot tell that for another vendor's compiler.
    is_whole = _C.current_target() in CPUS and named_count(list(filter(None, groups))) <= replicas()
    _C.check_groups(op, groups, have_one_size, replicas() if is_whole else None)
    return groups


def replicas() -> int:
    """Stock's `world_size()` would keep its first answer, from before the replicas have started."""
    return max(runtime.replica_count(), 1)


def size_of(groups: Groups) -> int:
    return len(groups[0]) if groups else xr.world_size()


def check_count(op: str, name: str, count: int, groups: Groups) -> None:
    """With no groups, a process group or an export may stand for ranks that are not here."""
    is_claimed = dist.is_initialized() and dist.get_world_size() == count
    if groups or not (_C.current_export() or (is_claimed and dist.get_backend() == "xla")):
        _C.check_count(op, f"`{name}`", count, size_of(groups))


def refuse_under_spmd(op: str, count: int, channel_id: int | None = None) -> None:
    """SPMD has one replica. A collective with a channel joins its shards instead."""
    if count > 1 and channel_id is None and runtime.is_spmd():
        detail = (
            f"expected no collective over {count} ranks under SPMD, whose devices are one rank. "
            "Mark the result's sharding, and the compiler adds the collective."
        )
        raise python_error(op, detail, StatusCode.FAILED_PRECONDITION)


@dataclasses.dataclass
class _Unrunnable:
    op: str
    count: int
    line: Line | None
    node: _C.Pending


_unrunnable: list[_Unrunnable] = []


def note_ranks(op: str, count: int, results: Sequence[Tensor]) -> None:
    """Takes the number of ranks that a collective has named, and its results."""
    if count > replicas() and not runtime.is_spmd() and (pending := pending_among(results)):
        alive = [each for each in _unrunnable[:1] if each.node.is_alive]
        _unrunnable[:] = [*alive, _Unrunnable(op, count, user_line(), graphs.watch(pending[0]))]
        hooks.switch(hooks.Stage.REFUSE, _refuse_missing_ranks, True)


def _refuse_missing_ranks(run: hooks.Run) -> None:
    """The all-reduce token leads from each collective to those before it."""

    def refuse(call: _Unrunnable, graph: graphs.Graph) -> None:
        if graph.ir.has(graphs.COLLECTIVES):
            detail = (
                f"expected the {call.count} ranks that the call at {call.line} names, got "
                f"{replicas()}. Such a graph can only be printed or exported."
            )
            raise python_error(call.op, detail, StatusCode.FAILED_PRECONDITION)

    if call := next((each for each in _unrunnable if each.node.is_alive), None):
        run.on_graph.append(functools.partial(refuse, call))
    else:
        hooks.switch(hooks.Stage.REFUSE, _refuse_missing_ranks, False)
