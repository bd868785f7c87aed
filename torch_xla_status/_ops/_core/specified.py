"""For compare(): the part of an op's results that PyTorch specifies, where some of it is free."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

Results = dict[str, Tensor]
# Takes the results by name, and the arguments as the schema names them.
Specified = Callable[[Results, dict[str, Any]], Results]


def only(*positions: int) -> Specified:
    """The other results have a free sign, or are scratch space for the backward."""
    names = [f"result {position}" for position in positions]
    return lambda results, _: {
        name: value
        for name, value in results.items()
        if name in names or not name.startswith("result ")
    }


def any_of_equal_elements(results: Results, arguments: dict[str, Any]) -> Results:
    """An index may point to any of the elements that have the value."""
    if arguments.get("stable"):
        return results
    input, dim = arguments["self"], arguments.get("dim", -1)
    values, indices = results["result 0"], results["result 1"]
    if indices.dim() < input.dim():
        indices = indices.unsqueeze(dim)
    chosen = input.gather(dim, indices.clamp(0, input.shape[dim] - 1 if input.dim() else 0))
    if not arguments.get("sorted", True):
        values, chosen = values.sort(dim).values, chosen.sort(dim).values
    return {"result 0": values, "the elements at result 1": chosen}


def statistics_only_in_training(results: Results, arguments: dict[str, Any]) -> Results:
    return results if arguments["training"] else only(0)(results, arguments)


def wanted_gradients(results: Results, arguments: dict[str, Any]) -> Results:
    positions = (i for i, is_wanted in enumerate(arguments["output_mask"]) if is_wanted)
    return only(*positions)(results, arguments)
