"""The call that a correction or a lowering is handed as `op`."""

import dataclasses
import functools
import keyword
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from ..._C import Target
from ..._execution import cuts
from ..._lowerings.builder.elementwise import elementwise
from ..._xla.emit import Builder, emit
from ..._xla.tensor_info import is_xla_tensor
from .values import are_checked

aten = torch.ops.aten

Scalar = float | complex  # Or an int or a bool. A schema's Tensor may be given as one too.
Dims = list[int] | None
Dtype = torch.dtype | None
Result = Tensor | tuple[Tensor | None, ...] | None  # Of any op, or None to decline.
Stock = Callable[[dict[int, Any]], list[Tensor]]  # Takes new arguments by their positions.


@functools.cache
def names_of(overload: OpOverload) -> tuple[str, ...]:
    """Returns the schema's parameters, with `input` for `self` as in PyTorch's Python."""
    names = [parameter.name for parameter in overload._schema.arguments]
    main = "self" if "self" in names else "A"  # As torch.linalg calls it.
    return tuple("input" if n == main else f"{n}_" if keyword.iskeyword(n) else n for n in names)


@dataclasses.dataclass(slots=True)
class Op:
    overload: Any
    arguments: dict[str, Any]
    target: Target
    dtype: Dtype  # Of its only result, if the meta kernel has been asked.
    is_below_functionalization: bool
    _run_stock: Stock

    @property
    def tensors(self) -> list[Tensor]:
        return [each for each in self.arguments.values() if isinstance(each, Tensor)]

    def __call__(self, **changed: Any) -> Any:
        """Calls the op afresh, with some arguments replaced."""
        return self._call(self.overload, self._without_numbers(self.arguments | changed))

    def mapped(self, function: Callable[[Tensor], Tensor], **changed: Any) -> Any:
        """The same, with `function` of each tensor."""
        given = self._without_numbers(self.arguments).items()
        tensors = {n: function(a) for n, a in given if isinstance(a, Tensor)}
        return self(**tensors | changed)

    def decomposed(self) -> Any:
        """Computes the op by PyTorch's decomposition into others."""
        return self._call(decomposition_table[self.overload], self.arguments)

    def stock(self, **changed: Any) -> Any:
        """Runs stock's kernel or its fallback, with some arguments replaced."""
        names = names_of(self.overload)
        results = self._run_stock({names.index(name): value for name, value in changed.items()})
        return results[0] if len(results) == 1 else tuple(results)

    def may_cut(self) -> bool:
        """Whether a graph may run here, as it does for stock's fallback."""
        return cuts.may_cut(list(filter(is_xla_tensor, self.tensors)))

    def needs_cpus_checks(self) -> bool:
        """Whether the fallback should look at the values, since it may and nothing else will."""
        return not are_checked() and self.may_cut()

    def emit(
        self, build: Builder, operands: list[Tensor], dtype: torch.dtype, **options: Any
    ) -> Tensor:
        return emit(self.target, build, operands, [dtype], **options)[0]

    def emit_all(
        self, build: Builder, operands: list[Tensor], dtypes: Sequence[torch.dtype], **options: Any
    ) -> tuple[Tensor, ...]:
        return tuple(emit(self.target, build, operands, dtypes, **options))

    def elementwise(
        self, formula: Builder, dtype: torch.dtype, *operands: Tensor | Scalar, **options: Any
    ) -> Tensor:
        return elementwise(self.target, formula, dtype, *operands, **options)

    def _without_numbers(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """C++ may pass a number for a Tensor to any op, and Python only to the arithmetic ones."""
        if torch._C._should_allow_numbers_as_tensors(self.overload.overloadpacket.__name__):
            return arguments
        converted = dict(arguments)
        for parameter, (name, arg) in zip(
            self.overload._schema.arguments, arguments.items(), strict=True
        ):
            if isinstance(parameter.type, torch.TensorType) and isinstance(arg, int | Scalar):
                other = next(each for each in arguments.values() if isinstance(each, Tensor))
                converted[name] = other.new_tensor(arg, dtype=torch.result_type(other, arg))
        return converted

    def _call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        pairs = list(zip(self.overload._schema.arguments, arguments.values(), strict=True))
        return function(
            *(arg for parameter, arg in pairs if not parameter.kwarg_only),
            **{parameter.name: arg for parameter, arg in pairs if parameter.kwarg_only},
        )


def overwrite(argument: Tensor, value: Tensor) -> Tensor:
    """Gives a correction's argument a new value. copy_() would change only its wrapper."""
    aten._copy_from(value, argument)
    return argument
