"""A random permutation, from random keys."""

from torch_xla.core import xla_builder as xb

from .builder import hlo
from .builder.hlo import Op, dtype_of, index_dtype, shape_of


def _precedes(first: Op, other: Op, *later: Op) -> Op:
    """Compares two rows of keys, which come in pairs."""
    return (first < other) | ((first == other) & _precedes(*later)) if later else first < other


def order_of(*keys: Op, index_type: str) -> Op:
    """Returns the positions that sort keys of several parts. With one part, many would tie."""
    operands = [*keys, hlo.iota(keys[0], 0, index_dtype(*shape_of(keys[0])))]
    scalars = [xb.mkshape(dtype_of(each), ()) for each in operands for _ in range(2)]
    comparator = xb.create_computation("precedes", _precedes, scalars)
    return xb.Op.sort(operands, comparator, 0).get_tuple_element(len(keys)).cast(index_type)
