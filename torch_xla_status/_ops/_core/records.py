"""The record of an op: the one place that says what happens to it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from ... import _C
from ..._C import Guard, Layer
from ..._xla import cuts, xlac
from ..._xla.targets import on_accelerator
from . import skipping
from .specified import Specified
from .values import Checks, are_checked

aten = torch.ops.aten

# Takes an `Op` and then the arguments of a valid call, by position. It returns None where stock is
# right, and may decide that only on what a signature holds: shapes, dtypes, integers, flags, and
# the class of a number (its sign, and whether it is 0, 1, 2 or infinite). Of a pointwise op's
# shapes it holds only which are 0-d, empty or the result's. The first line of the docstring goes
# in the table of ops in the docs.
Correction = Callable[..., Any]
# The same, for calls that stock sends to the CPU. It gets only xla tensors that have elements, in
# dtypes that the meta kernel accepts. The call goes to the CPU where it returns None.
Lowering = Callable[..., Any]
# Takes the op's outputs and then its arguments by position, and yields checks for checked().
ValueRule = Callable[..., Checks]
Stock = Callable[..., list[torch.Tensor]]


@dataclasses.dataclass(frozen=True)
class Record:
    """What happens to one overload. An op with an XLA kernel and no record gets these defaults."""

    op: OpOverload
    name: str  # In messages.
    layer: Layer = Layer.BACKEND
    checks: Sequence[_C.Function] = ()
    method: _C.Function | None = None
    guard: Guard = Guard.ON
    corrections: Sequence[Correction] = ()
    lowering: Lowering | None = None
    takes_cpu_tensors: bool = False  # Its lowering does, beside xla tensors.
    # For in-place arithmetic: the functional op that serves a plain call, with no rehearsal.
    updates_with: OpOverload | None = None
    autocasts: bool = False  # Autocast lowers its precision on CPU, and stock's list lacks it.
    values: ValueRule | None = None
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

    def correct(self, stock: Stock, dtype: torch.dtype | None, args: tuple[Any, ...]) -> Any:
        """Returns the result of the first correction that applies, or None."""

        def first_that_applies(op: Op, *args: Any) -> Any:
            results = (correction(op, *args) for correction in self.corrections)
            return next((result for result in results if result is not None), None)

        return _as_one_op(first_that_applies, Op(self.op, stock, dtype), args)

    def lower(self, stock: Stock, dtype: torch.dtype | None, args: tuple[Any, ...]) -> Any:
        """Returns the lowering's result, or None."""
        op = Op(self.op, stock, dtype)
        if self.lowering and all(map(self._can_be_lowered, args)):
            return _as_one_op(self.lowering, op, args)
        return _empty_result(op, args)

    def _can_be_lowered(self, arg: Any) -> bool:
        if not isinstance(arg, torch.Tensor):
            return True
        if not xlac.is_xla_tensor(arg):
            return arg.dim() == 0 or self.takes_cpu_tensors
        # An accelerator has few exact f64 ops, if any.
        is_double = arg.dtype in (torch.float64, torch.complex128)
        return arg.numel() > 0 and not (is_double and on_accelerator())

    def name_under(self, caller: str) -> str:
        return caller if caller in self.wrappers else self.name


@dataclasses.dataclass
class Op:
    """The op being corrected."""

    overload: Any
    # Runs stock's kernel. Keywords, named as in the schema, replace the original arguments.
    stock: Stock
    dtype: torch.dtype | None = None  # Of its only result, if the meta kernel has been asked.

    def __call__(self, *args: Any) -> Any:
        """Calls the op afresh, with other arguments."""
        return self._call(self.overload, args)

    def decomposed(self, *args: Any) -> Any:
        """Computes the op by PyTorch's decomposition into others."""
        return self._call(decomposition_table[self.overload], args)

    def on_the_cpu_if_free(self, *operands: torch.Tensor) -> Any:
        """Returns what stock's fallback gives, or None where the graph must not be cut."""
        if not cuts.may_cut(operands):
            return None
        results = self.stock()
        return results[0] if len(results) == 1 else tuple(results)

    def checked_on_the_cpu(self, *operands: torch.Tensor) -> Any:
        """The same, for a call whose values stock's fallback checks."""
        return None if are_checked() else self.on_the_cpu_if_free(*operands)

    def _call(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        pairs = list(zip(self.overload._schema.arguments, args, strict=False))
        return function(
            *(arg for parameter, arg in pairs if not parameter.kwarg_only),
            **{parameter.name: arg for parameter, arg in pairs if parameter.kwarg_only},
        )


def _as_one_op(function: Callable[..., Any], op: Op, args: tuple[Any, ...]) -> Any:
    """Eager mode runs one graph for an op, and ours are made of several.

    Its flag is the whole process's, so it is left alone where replicas are threads.
    """
    if not xlac.is_eager() or xlac.shares_the_process():
        return function(op, *args)
    with xlac.lazy_mode():
        result = function(op, *args)
    tensors = filter(xlac.is_xla_tensor, pytree.tree_leaves((result, args)))
    if result is not None and (pending := xlac.pending(list(tensors))):
        xlac.run_together(pending)
    return result


def _empty_result(op: Op, args: tuple[Any, ...]) -> Any:
    """Returns CPU's result for an empty tensor if that is empty too, and so needs no values."""
    tensors = list(filter(xlac.is_xla_tensor, args))
    if all(tensor.numel() for tensor in tensors) or op.overload._schema.is_mutable:
        return None

    def blank(arg: Any) -> Any:
        is_xla = xlac.is_xla_tensor(arg)
        return torch.zeros((), dtype=arg.dtype, device="cpu").expand(arg.shape) if is_xla else arg

    try:
        result = op(*map(blank, args))
    except (RuntimeError, IndexError, ValueError):  # The fallback raises it, for the real values.
        return None
    if any(tensor.numel() for tensor in pytree.tree_leaves(result) if tensor is not None):
        return None
    return uploaded(result, tensors[0].device)


def uploaded(results: Any, device: torch.device) -> Any:
    """Makes CPU tensors the results of a graph. torch.compile can return no others."""
    return pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device).clone(), results)


def overwrite(argument: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Gives a correction's argument a new value. copy_() would change only its wrapper."""
    aten._copy_from(value, argument)
    return argument


RECORDS: dict[OpOverload, Record] = {}


def record(*ops: OpOverload, **fields: Any) -> None:
    """Gives each of `ops` a `Record` with these fields. A mistake in it raises at once.

    The guard is off unless the op is met at the backend and has no method to validate it.
    """
    if "method" in fields or "layer" in fields:
        fields.setdefault("guard", Guard.OFF)
    for op in ops:
        if not isinstance(op, OpOverload):
            raise TypeError(f"expected an overload such as aten.roll.default, got {op!r}")
        new = dataclasses.replace(_default(op), **fields)
        functional = new.updates_with.name() if new.updates_with else ""
        _C.add_record(
            op.name(),
            new.layer,
            new.checks,
            new.method,
            new.guard,
            bool(new.corrections),
            bool(new.lowering),
            functional,
            new.autocasts,
        )
        RECORDS[op] = new


def _default(op: OpOverload) -> Record:
    name = op._schema.name.partition("::")[2]
    name = name if name.endswith("__") else name.lstrip("_")
    # Functionalization runs a view as its `_copy` form.
    is_view = torch.Tag.view_copy in op.tags and name != "narrow_copy"
    for suffix in ("_with_indices", "_forward", "_copy" if is_view else ""):
        name = name.removesuffix(suffix)
    return Record(op, name.replace("linalg_", "linalg."))


@functools.lru_cache(maxsize=4096)
def record_of(name: str) -> Record:
    """Returns the record of an op as the dispatcher names it, such as "aten::sum.dim_IntList"."""
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    op = getattr(getattr(getattr(torch.ops, space), packet), overload or "default")
    return RECORDS.get(op) or _default(op)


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
