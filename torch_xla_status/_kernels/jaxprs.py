"""Finds the Pallas kernels in a jaxpr."""

from collections.abc import Iterator
from typing import Any

Jaxpr = Any
Equation = Any

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")
PRINTS = ("debug_print", "debug_callback")
CALLBACKS = ("pure_callback", "io_callback", *PRINTS)


def is_kernel(equation: Equation) -> bool:
    """True of `pallas_call` and `core_map`."""
    return "interpret" in equation.params


def inner_jaxprs(equation: Equation) -> list[Jaxpr]:
    params = (each if type(each) is tuple else [each] for each in equation.params.values())
    found = (each for values in params for each in values if hasattr(each, "eqns"))
    return [getattr(each, "jaxpr", each) for each in found]


def equations(jaxpr: Jaxpr) -> Iterator[Equation]:
    """Yields those of nested calls and loops too, but not those of a kernel's body."""
    for equation in jaxpr.eqns:
        yield equation
        if not is_kernel(equation):
            for inner in inner_jaxprs(equation):
                yield from equations(inner)


def is_bare_kernel(jaxpr: Jaxpr) -> bool:
    """Whether it only hands its arguments to one kernel, and returns what that returns."""
    if len(jaxpr.eqns) != 1:
        return False
    (only,) = jaxpr.eqns
    if (list(only.invars), list(only.outvars)) != (list(jaxpr.invars), list(jaxpr.outvars)):
        return False
    if only.primitive.name == "pallas_call":
        return not (only.params["input_output_aliases"] or only.params["interpret"])
    return only.primitive.name in _CALLS and is_bare_kernel(inner_jaxprs(only)[0])
