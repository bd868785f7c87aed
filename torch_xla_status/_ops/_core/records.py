"""The record of an op: the one place that says what happens to it."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ... import _C
from ..._C import Guard, Layer, Target
from ..._execution import entry
from ..._xla import modes, runtime
from ..._xla.targets import ACCELERATORS, COMPILERS, hardware
from ..._xla.tensor_info import is_xla_tensor, pending_among
from . import skipping
from .declared import Declared, call, declared, parameters_of
from .degenerate import empty_result_for_empty_input
from .op import Dtype, Op, Result, Stock, aten, names_of
from .specified import Specified
from .values import Checks


@dataclasses.dataclass(frozen=True)
class Record:
    """What happens to one overload. An op with an XLA kernel and no record gets these defaults."""

    op: OpOverload
    name: str  # In messages.
    layer: Layer = Layer.BACKEND
    checks: Sequence[_C.Function] = ()
    method: _C.Function | None = None
    guard: Guard = Guard.ON
    # Each returns None where stock is right, and may decide that only on what a signature holds:
    # shapes, dtypes, numbers, flags, and whether a tensor needs a gradient or is a subclass. Of a
    # pointwise op's shapes it holds only which are 0-d, empty or the result's.
    corrections: Sequence[Declared] = ()
    # The same, for calls that stock sends to the CPU. It gets only xla tensors that have elements,
    # in dtypes that the meta kernel accepts.
    lowering: Declared | None = None
    takes_cpu_tensors: bool = False  # Its lowering does, beside xla tensors.
    # For in-place arithmetic: the functional op, which skips functionalization's run on meta
    # tensors.
    updates_with: OpOverload | None = None
    # A C++ function for calls that change; see Note [What changes from turn to turn].
    when_changing: _C.Function | None = None
    autocasts: bool = False  # Autocast lowers its precision on CPU, and stock's list lacks it.
    values: Callable[..., Checks] | None = None  # Yields the checks of checked().
    values_after: OpOverload | None = None  # The value rule holds only right after this op.
    # Functions of torch.nn.functional that pass their arguments on, and so lend the op their name.
    wrappers: Sequence[str] = ()
    reads: bool = False  # It may bring values to the host, and so run a graph.
    is_plumbing: bool = False  # It has no values to compare with CPU's.
    # The forward whose scratch result is this backward's last argument. CPU needs its own.
    scratch_from: OpOverload | None = None
    specified: Specified | None = None  # What compare() looks at, if not all of the results.

    @property
    def is_guarded(self) -> bool:
        return self.guard != Guard.OFF and self.layer != Layer.NONE

    def changes_graphs_for(self, target: Target) -> bool:
        functions = filter(None, [*self.corrections, self.lowering])
        is_in_cpp = self.method is not None or self.when_changing is not None
        return is_in_cpp or any(target in each.targets for each in functions)

    # The kernel calls this, and hands its result to one of the next two.
    def op_of(
        self, args: tuple[Any, ...], target: Target, dtype: Dtype, is_below: bool, stock: Stock
    ) -> Op:
        arguments = dict(zip(self.parameters, args, strict=True))
        return Op(self.op, arguments, target, dtype, is_below, stock)

    def correct(self, op: Op) -> Result:
        return _as_one_op(self.corrections, op)

    def lower(self, op: Op) -> Result:
        if self.lowering and all(map(self._can_be_lowered, op.tensors)):
            return _as_one_op([self.lowering], op)
        return empty_result_for_empty_input(op)

    def value_checks(self, args: tuple[Any, ...], outputs: list[torch.Tensor]) -> Checks:
        given = dict(zip(self.parameters, args, strict=True), outputs=outputs)
        given["compiler"] = COMPILERS[_C.current_target()]
        return call(self.values, given) if self.values else iter(())

    def functions(self) -> Iterator[tuple[Callable[..., Any], set[str]]]:
        """Yields each of its Python functions, with the names that it can be given."""
        for each in filter(None, [*self.corrections, self.lowering]):
            yield each.function, {*self.parameters, "op", "compiler"}
        if self.values:
            yield self.values, {*self.parameters, "outputs", "compiler"}

    @functools.cached_property
    def parameters(self) -> tuple[str, ...]:
        return names_of(self.op)

    def _can_be_lowered(self, arg: torch.Tensor) -> bool:
        if not is_xla_tensor(arg):
            return arg.dim() == 0 or self.takes_cpu_tensors
        # An accelerator has few exact f64 ops, if any.
        is_double = arg.dtype in (torch.float64, torch.complex128)
        return arg.numel() > 0 and not (is_double and hardware() in ACCELERATORS)

    def name_under(self, caller: str) -> str:
        return caller if caller in self.wrappers else self.name


def _first_that_applies(functions: Sequence[Declared], op: Op) -> Result:
    given = op.arguments | {"op": op, "compiler": COMPILERS[op.target]}
    for each in functions:
        if each.is_for(op) and (result := call(each.function, given)) is not None:
            return result
    return None


def _as_one_op(functions: Sequence[Declared], op: Op) -> Result:
    """Eager mode runs one graph for an op, and ours are made of several.

    Its flag is the whole process's, so it is left alone where replicas are threads.
    """
    if not modes.is_eager() or runtime.replicas_are_threads():
        return _first_that_applies(functions, op)
    with modes.lazy_mode():
        result = _first_that_applies(functions, op)
    tensors = filter(is_xla_tensor, pytree.tree_leaves((result, op.arguments)))
    if result is not None and (pending := pending_among(list(tensors))):
        entry.compute_without_hooks(pending)
    return result


RECORDS: dict[OpOverload, Record] = {}


def record(*ops: OpOverload, **fields: Any) -> None:
    """Gives each of `ops` a `Record` with these fields. A mistake in it raises at once.

    The guard is off unless the op is met at the backend and has no method to validate it.
    """
    if "method" in fields or "layer" in fields:
        fields.setdefault("guard", Guard.OFF)
    name = fields.pop("name", None)
    fields["corrections"] = tuple(map(declared, fields.get("corrections", ())))
    if "lowering" in fields:
        fields["lowering"] = declared(fields["lowering"])
    for op in ops:
        if not isinstance(op, OpOverload):
            raise TypeError(f"expected an overload such as aten.roll.default, got {op!r}")
        new = Record(op, name or _name_of(op), **fields)
        for function, names in new.functions():
            for parameter, is_required in parameters_of(function).items():
                if is_required and parameter not in names:
                    detail = f"`{function.__name__}` takes `{parameter}`, but the op has"
                    raise ValueError(f"record of {op.name()}: {detail} {', '.join(names_of(op))}.")
        _C.add_record(new)
        RECORDS[op] = new


def overloads(ops: str, forms: str = "default") -> list[OpOverload]:
    """Returns each form of each op: four for `overloads("eq ne", "Scalar Tensor")`."""
    return [getattr(getattr(aten, op), form) for op in ops.split() for form in forms.split()]


def _name_of(op: OpOverload) -> str:
    name = op._schema.name.partition("::")[2]
    name = name if name.endswith("__") else name.lstrip("_")
    # Functionalization runs a view as its `_copy` form.
    is_view = torch.Tag.view_copy in op.tags and name != "narrow_copy"
    for suffix in ("_with_indices", "_forward", "_copy" if is_view else ""):
        name = name.removesuffix(suffix)
    return name.replace("linalg_", "linalg.")


@functools.lru_cache(maxsize=4096)
def record_of(name: str) -> Record:
    """Returns the record of an op as the dispatcher names it, such as "aten::sum.dim_IntList"."""
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    op = getattr(getattr(getattr(torch.ops, space), packet), overload or "default")
    return RECORDS.get(op) or Record(op, _name_of(op))


def table() -> list[Record]:
    """Returns the record of every op that is met, with the default ones."""
    return [
        dataclasses.replace(record_of(name), layer=layer) for name, layer in _C.completed_table()
    ]


def skipped_ops() -> set[str]:
    """Returns the dispatcher's names for the ops that the user has left to stock."""
    if not skipping.SKIPPED:
        return set()
    names = {
        each.op.name(): {*map(skipping.family, [each.op.name(), each.name, *each.wrappers])}
        for each in table()
    }
    skipping.check_names(set().union(*names.values()))
    chosen = set(map(skipping.family, skipping.SKIPPED))
    # An op's backward goes with it, whichever of its names was given.
    chosen |= {skipping.family(op) for op, known_as in names.items() if known_as & chosen}
    return {op for op in names if skipping.family(op) in chosen}
