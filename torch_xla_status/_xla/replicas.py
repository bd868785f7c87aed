"""Gives CPU replicas one program for a graph with a collective.

XLA's CPU collectives join only the threads that run the same compiled program. Two that compile a
graph at the same moment each get their own, wait for each other, and end the process.
"""

import threading

import torch
from torch import Tensor

from .. import _C
from . import xlac
from .graphs import Graph

_turn = threading.Lock()


def must_take_turns(graph: Graph) -> bool:
    is_replicated = xlac.replica_count() > 1 and _C.current_target() == _C.Target.CPU
    return is_replicated and graph.communicates()


def start_in_turn(device: torch.device, tensors: list[Tensor] | None) -> None:
    """Starts the graph of the tensors, or of a sync for None. Later ranks find it compiled."""
    # No rank may wait during its turn, since it could be waiting for one that needs the next.
    xlac.wait(device)
    with _turn:
        if tensors is None:
            xlac.run_all_that_lives(device)
        else:
            xlac.run_together(tensors)
