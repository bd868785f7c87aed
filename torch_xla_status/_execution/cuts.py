"""Says when a call may be cut, and when earlier calls may choose its graph."""

from collections.abc import Sequence

import torch
import torch_xla
from torch import Tensor

from .._xla import runtime
from .._xla.tensor_info import pending_among
from . import captures, graphs

_FEW_NODES = 12


def may_cut(operands: Sequence[Tensor]) -> bool:
    """Ranks may decide otherwise, so a cut that would need the others is never made."""
    if captures.must_be_one_graph():
        return False
    if runtime.is_spmd():
        return torch_xla.runtime.process_count() == 1
    return not (runtime.has_other_ranks() and graphs.communicates(operands))


def may_use_history() -> bool:
    """See Note [What changes from turn to turn]."""
    return not (runtime.has_other_ranks() or torch._C._is_tracing() or captures.is_being_captured())


def are_computed(operands: Sequence[Tensor]) -> bool:
    return not pending_among(operands)


def is_cheap_to_fetch(tensors: Sequence[Tensor]) -> bool:
    """A model's own work, such as the keys that join its cache, must stay in one graph."""
    if runtime.is_spmd() or not may_cut(tensors):
        return False
    pending = pending_among(tensors)
    return not pending or len(graphs.graph_of(pending).ir) <= _FEW_NODES
