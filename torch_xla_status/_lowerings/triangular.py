"""Triangular systems."""

import math

import torch

from .builder.hlo import Op, broadcast_to, shape_of


def solve(matrix: Op, other: Op, upper: bool, left: bool, unit_diagonal: bool) -> Op:
    """Systems that share a matrix are solved as one, so that it is not copied for each."""
    batch = list(torch.broadcast_shapes(shape_of(matrix)[:-2], shape_of(other)[:-2]))
    rank, size = len(batch), shape_of(matrix)[-1]
    matrices = [1] * (rank + 2 - len(shape_of(matrix))) + shape_of(matrix)[:-2]
    shared = [dim for dim in range(rank) if matrices[dim] != batch[dim]]
    own = [dim for dim in range(rank) if dim not in shared]
    outer = [batch[dim] for dim in own]

    order = [*own, rank, *shared, rank + 1] if left else [*own, *shared, rank, rank + 1]
    moved = broadcast_to(other, [*batch, *shape_of(other)[-2:]]).transpose(order)
    count = math.prod(shape_of(moved)[len(own) :]) // size
    sides = moved.reshape([*outer, size, count] if left else [*outer, count, size])
    matrix = matrix.reshape([*outer, size, size])
    solved = matrix.triangualr_solve(sides, left, not upper, unit_diagonal)
    return solved.reshape(shape_of(moved)).transpose([order.index(dim) for dim in range(rank + 2)])
