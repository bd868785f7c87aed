"""The table of corrections.

A correction takes an `Op` and then the op's arguments by position. It returns None where stock is
right, and may decide that only on what a signature holds: shapes, dtypes, integers, flags, and the
class of a number (its sign, and whether it is 0, 1, 2 or infinite). The call is valid by then.
The first line of its docstring goes in the table of ops in the docs.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

Correction = Callable[..., Any]

CORRECTIONS: dict[str, list[Correction]] = {}


@dataclasses.dataclass
class Op:
    """The op being corrected."""

    overload: Any
    stock: Callable[[], list[torch.Tensor]]  # Runs stock's kernel on the original arguments.

    def __call__(self, *args: Any) -> Any:
        """Calls the op afresh, with other arguments."""
        pairs = list(zip(self.overload._schema.arguments, args, strict=False))
        return self.overload(
            *(arg for parameter, arg in pairs if not parameter.kwarg_only),
            **{parameter.name: arg for parameter, arg in pairs if parameter.kwarg_only},
        )


def corrects(*ops: str) -> Callable[[Correction], Correction]:
    """Registers a correction for overloads such as "sum.dim_IntList"."""

    def register(correction: Correction) -> Correction:
        for op in ops:
            CORRECTIONS.setdefault(f"aten::{op}", []).append(correction)
        return correction

    return register


def find_correction(name: str) -> Correction | None:
    return functools.partial(_correct, name) if name in CORRECTIONS else None


def _correct(name: str, stock: Callable[[], list[torch.Tensor]], *args: Any) -> Any:
    packet, _, overload = name.removeprefix("aten::").partition(".")
    op = Op(getattr(getattr(torch.ops.aten, packet), overload or "default"), stock)
    results = (correction(op, *args) for correction in CORRECTIONS[name])
    return next((result for result in results if result is not None), None)
