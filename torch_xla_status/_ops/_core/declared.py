"""How a record holds a function, and how that is called.

A function names the parameters of the op's schema that it needs, and gets those arguments. One that
some of its ops lack has a default. It may also name what is handed to its kind, such as `op`.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ..._C import Target
from ..._xla.targets import EVERY_TARGET
from .op import Op

Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Declared:
    """A function, and the calls that it is for."""

    function: Function
    targets: frozenset[Target] = EVERY_TARGET
    conditions: tuple[Callable[[Op], bool], ...] = ()

    def is_for(self, op: Op) -> bool:
        is_met = not self.conditions or all(holds(op) for holds in self.conditions)
        return is_met and op.target in self.targets


def declared(function: Function | Declared) -> Declared:
    return function if isinstance(function, Declared) else Declared(function)


def on(targets: frozenset[Target], function: Function | Declared) -> Declared:
    return dataclasses.replace(declared(function), targets=targets)


def only_if(condition: Callable[[Op], bool], function: Function | Declared) -> Declared:
    inner = declared(function)
    return dataclasses.replace(inner, conditions=(condition, *inner.conditions))


@functools.cache
def parameters_of(function: Function) -> dict[str, bool]:
    """Returns whether each is required."""
    parameters = inspect.signature(function).parameters
    return {name: each.default is each.empty for name, each in parameters.items()}


def call(function: Function, given: Mapping[str, Any]) -> Any:
    return function(**{name: given[name] for name in parameters_of(function) if name in given})
