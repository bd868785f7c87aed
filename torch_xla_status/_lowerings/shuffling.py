"""A random permutation, from random keys."""

from .builder import hlo
from .builder.hlo import Op, index_dtype, shape_of


def _precedes(first: Op, other: Op, *later: Op) -> Op:
    """Compares two rows of keys, which come in pairs."""
    return (first < other) | ((first == other) & _precedes(*later)) if later else first < other


def order_of(*keys: Op, index_type: str) -> Op:
    """Returns the positions that sort keys of several parts. With one part, many would tie."""
    operands = [*keys, hlo.iota(keys[0], 0, index_dtype(*shape_of(keys[0])))]
    return hlo.sort(operands, _precedes, 0)[-1].cast(index_type)
