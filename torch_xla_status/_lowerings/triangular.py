"""Triangular systems."""

import torch

from .hlo import Op, broadcast_to, shape_of


def solve(matrix: Op, other: Op, upper: bool, left: bool, unit_diagonal: bool) -> Op:
    batch = torch.broadcast_shapes(shape_of(matrix)[:-2], shape_of(other)[:-2])
    matrix, other = (broadcast_to(op, [*batch, *shape_of(op)[-2:]]) for op in (matrix, other))
    return matrix.triangualr_solve(other, left, not upper, unit_diagonal)
