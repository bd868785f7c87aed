"""Keeps what a failed sync left pending from failing every sync that follows."""

import contextlib
from collections.abc import Callable

import torch
from torch import Tensor

from .._errors.classifier import XLA_ERRORS
from . import graphs, losses, xlac

Compute = Callable[[list[Tensor]], None]

_MOST_TRIED_ALONE = 8  # Each try is a compile.
# The ids of the tensors that each device's last sync left pending, and that sync's error.
leftovers: dict[torch.device, tuple[set[int], str]] = {}


def _earlier_value(tensor: Tensor, inputs: dict[int, Tensor]) -> Tensor | None:
    """Returns the input that the tensor has updated in place, if it has."""
    found = inputs.get(xlac.alias_id(tensor))
    is_alike = found is not None and xlac.xla_shape(found, "") == xlac.xla_shape(tensor, "")
    return found if is_alike else None


def take_back(tensors: list[Tensor], inputs: dict[int, Tensor]) -> str:
    """Undoes those that are updates in place. Returns a sentence that says so, if there are any."""
    count = 0
    for tensor in tensors:
        if (earlier := _earlier_value(tensor, inputs)) is not None:
            graphs.hand_over(tensor, earlier)
            count += 1
    tensors_have = "1 tensor has its value" if count == 1 else f"{count} tensors have their values"
    return f"Updates in place that needed it were undone: {tensors_have} from before." * (count > 0)


def settle_updates(roots: list[Tensor], compute: Compute) -> str:
    """Computes a failed sync's updates in place, and takes back those that fail again.

    Otherwise a model would wait for ever on the step that was too large for it.
    """
    pending = xlac.pending(roots)
    inputs = xlac.inputs_of(pending)
    updates = [root for root in pending if _earlier_value(root, inputs) is not None]
    return take_back([root for group in _failing(updates, compute) for root in group], inputs)


def settle_leftovers(device: torch.device, compute: Compute) -> None:
    """Computes the rest of a failed sync before the next one, and gives up what still fails.

    The program has had its turn to drop that, but a traceback or a notebook may be holding it.
    """
    ids, cause = leftovers.pop(device)
    pending = xlac.pending(graphs.roots_of_a_sync(device))
    for group in _failing([root for root in pending if xlac.tensor_id(root) in ids], compute):
        if 1 < len(group) <= _MOST_TRIED_ALONE:
            group = [root for root in group if not _runs([root], compute)]
        losses.mark_as_lost(group)
        losses.causes[device] = cause


def _runs(tensors: list[Tensor], compute: Compute) -> bool:
    with contextlib.suppress(*XLA_ERRORS):
        compute(tensors)
        return True
    return False


def _failing(tensors: list[Tensor], compute: Compute) -> list[list[Tensor]]:
    """Computes the parts of their graph that share nothing, and returns those that fail."""

    def among(groups: list[list[Tensor]]) -> list[list[Tensor]]:
        if _runs([tensor for group in groups for tensor in group], compute):
            return []
        half = len(groups) // 2
        return among(groups[:half]) + among(groups[half:]) if half else groups

    if not tensors:
        return []
    graph = graphs.graph_of(tensors)
    # The largest is the likeliest to fail and the slowest to compile, so it is tried only once.
    largest, *others = map(graph.at, graph.nodes.groups())
    return among([largest]) + among(others)
