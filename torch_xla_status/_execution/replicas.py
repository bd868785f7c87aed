"""Gives CPU replicas one program for a graph with a collective.

XLA's CPU collectives join only the threads that run the same compiled program. Two that compile a
graph at the same moment each get their own, wait for each other, and end the process.
"""

import threading
from collections.abc import Sequence
from typing import Any

import torch
import torch_xla.core.xla_model as xm
from torch import Tensor

from .. import _C
from .._xla import runtime
from .._xla.patches import Function, patch
from .graphs import Graph

_turn = threading.Lock()


def _are_cpu_replicas(*args: Any, **kwargs: Any) -> bool:
    return runtime.replica_count() > 1 and _C.current_target() == _C.Target.CPU


@patch(xm, "_all_gather_using_all_reduce", when=_are_cpu_replicas)
def all_gather(stock: Function, value: Tensor, dim: int = 0, groups: Any = None, **_: Any) -> Any:
    """Uses XLA's all-gather. Stock pads each rank's value otherwise, so no two have one graph.

    https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/core/xla_model.py#L456
    """
    return xm.all_gather(value, dim, groups, pin_layout=False)


def must_take_turns(graph: Graph) -> bool:
    return _are_cpu_replicas() and graph.communicates()


def start_in_turn(device: torch.device, tensors: Sequence[Tensor] | None) -> None:
    """Starts the graph of the tensors, or of a sync for None. Later ranks find it compiled."""
    # No rank may wait during its turn, since it could be waiting for one that needs the next.
    runtime.wait(device)
    with _turn:
        if tensors is None:
            runtime.start_live_tensors(device)
        else:
            runtime.sync_tensors(tensors)
