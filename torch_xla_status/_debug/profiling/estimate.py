"""What is largest in a graph that the compiler has refused, and so left no program of."""

import collections

from ..._execution.graphs import Graph
from ..._xla.tensor_info import bytes_in
from ..observing.largest_results import VIEWS
from .labels import Label, decoded
from .memory import ACTIVATIONS, Usage


def usage_of(graph: Graph) -> Usage:
    """Counts the weights of a labelled graph, their state, and the largest result of each op.

    Results do not all live at once, so the peak is that of the inputs and one result.
    """
    inputs, results = collections.Counter[Label](), collections.Counter[Label]()
    for scope, shape in zip(graph.ir.scopes(), graph.ir.shapes(), strict=True):
        if (label := decoded(scope)) and label.holds:
            inputs[label] += bytes_in(shape)
        elif label and label.op not in VIEWS:
            label = label._replace(holds=ACTIVATIONS)
            results[label] = max(results[label], bytes_in(shape))
    return Usage(inputs.total() + max(results.values(), default=0), inputs + results)
