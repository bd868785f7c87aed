"""A random permutation, from random keys."""

from torch_xla.core import xla_builder as xb

from .builder import hlo
from .builder.hlo import Op, dtype_of, index_dtype, shape_of


def order_of(high: Op, low: Op, index_type: str) -> Op:
    """Returns the positions that sort two-part keys. With one part, many would tie."""

    def precedes(high: Op, other_high: Op, low: Op, other_low: Op, *positions: Op) -> Op:
        return (high < other_high) | ((high == other_high) & (low < other_low))

    operands = [high, low, hlo.iota(high, 0, index_dtype(*shape_of(high)))]
    scalars = [xb.mkshape(dtype_of(each), ()) for each in operands for _ in range(2)]
    comparator = xb.create_computation("precedes", precedes, scalars)
    return xb.Op.sort(operands, comparator, 0, True).get_tuple_element(2).cast(index_type)
