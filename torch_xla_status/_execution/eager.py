"""Prevents hash collisions in eager mode; see Note [Hash collisions].

There stock runs each op's graph inside its kernel, where we cannot add a salt:
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L279
"""

from collections.abc import Sequence

from torch import Tensor

from .._xla import modes
from .._xla.tensor_info import is_placeholder, node_or_buffer_id, pending_among
from . import entry


def eager_operands(operands: Sequence[Tensor]) -> list[Tensor]:
    """Returns operands with which an op's graph cannot collide: each is computed, and distinct.

    `cat([x, y, x])` and `cat([x, y, y])` have one hash. With clones, which cost the device nothing
    in this mode, stock's hash says which buffer each operand is.
    """
    for prepare in modes.operand_hooks:
        prepare(operands)
    if not modes.is_eager():
        return list(operands)
    if pending := pending_among(operands):
        entry.compute("sync", pending)
    if any(map(is_placeholder, operands)):
        entry.compute_without_hooks(operands)  # It refuses one that is lost.
    if len(operands) < 3:
        return list(operands)
    nodes = [node_or_buffer_id(operand) for operand in operands]
    firsts = {node: position for position, node in reversed(list(enumerate(nodes)))}
    return [
        operand if firsts[node] == position else operand.clone()
        for position, (operand, node) in enumerate(zip(operands, nodes, strict=True))
    ]
