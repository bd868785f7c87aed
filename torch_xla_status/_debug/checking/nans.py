"""Tests what a step keeps or reads for NaN and infinities, at one small kernel a tensor."""

import functools
import math
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._C import current_target
from ..._lowerings.builder.hlo import Op, reduce, shape_of, stack
from ..._xla import runtime
from ..._xla.emit import emit
from ..._xla.targets import Compiler
from ..._xla.tensor_info import alias_id, is_dynamic, is_xla_tensor, tensor_id
from ..observing.tape import Leaf, OpTape, Result, ancestors, parents
from . import origins
from .error_state import Failure


@functools.lru_cache(maxsize=4096)
def _excused(*place: object) -> set[str]:
    """The kinds, "nan" or "inf", that a search has found an op at this place to make on purpose."""
    return set()


def _excuses(result: Result) -> set[str]:
    node, index = result
    return _excused(node.op, node.place.line, node.place.module, index)


def sums_of_squares(compiler: Compiler, *tensors: Op) -> Op:
    """Returns one sum for each tensor. A sum is NaN only if one of the tensor's values is."""

    def total(values: Op) -> Op:
        shape = shape_of(values)
        if not compiler.is_one_cpu:  # Flattening would gather a sharded tensor.
            return reduce(values * values, operator.add, 0, range(len(shape)))
        flat = values.reshape([math.prod(shape)])
        return flat @ flat  # One kernel, where a reduction is several.

    return stack([total(tensor.cast("f32")) for tensor in tensors], 0)


def _can_be_tested(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and not is_dynamic(tensor) and tensor.numel() > 0


class NanProbe:
    """A sum of squares of each of some results, which their own graph computes."""

    def __init__(self, tape: OpTape, tensors: Sequence[Tensor]) -> None:
        found = ((tape.result_of(tensor), tensor) for tensor in tensors)
        watched = [(result, t) for result, t in found if result and _can_be_tested(t)]
        self._watched = sorted(watched, key=lambda pair: pair[0][0].number)
        self.tensors: list[Tensor] = []
        if watched:
            operands = [tensor for _, tensor in self._watched]
            self.tensors = emit(current_target(), sums_of_squares, operands, [torch.float32])
            _mark_ancestors([result for result, _ in watched])

    @classmethod
    def of_what_is_kept(cls, tape: OpTape, device: torch.device, donates: bool) -> "NanProbe":
        """Probes the live results, except those that feed another: their NaN would show there."""
        kept = {
            tensor: result
            for tensor in tape.live()
            if tensor.device == device and (result := tape.result_of(tensor))
        }
        _mark_ancestors([result for tensor, result in kept.items() if _can_be_tested(tensor)])
        nodes = ancestors(node for node, _ in kept.values())
        leaves = [edge for node in nodes for edge in node.inputs if isinstance(edge, Leaf)]
        inputs = {tensor_id(each.tensor) for each in leaves if is_xla_tensor(each.tensor)}
        updates = {tensor for tensor in kept if alias_id(tensor) in inputs}
        if donates:
            _copy_overwritten(leaves, {alias_id(tensor) for tensor in updates})
        return cls(
            tape, [t for t, (node, _) in kept.items() if t in updates or not node.is_tested_for_nan]
        )

    def drop(self) -> None:
        self.tensors, self._watched = [], []

    def read(self) -> Failure | None:
        if not self.tensors:
            return None
        totals = runtime.fetch(self.tensors)[0].tolist()
        for total, (result, tensor) in zip(totals, self._watched, strict=True):
            kind = "nan" if math.isnan(total) else "inf"
            if math.isfinite(total) or kind in _excuses(result):
                continue
            (values,) = runtime.fetch([tensor])
            if values.isfinite().all():  # Only their squares overflow, which excuses nothing.
                continue
            if error := origins.find(result, values, tensor.device):
                return Failure(math.inf, error)  # A bad index or label would be the cause.
            _excuses(result).add(kind)
        return None


def _mark_ancestors(results: list[Result]) -> None:
    above = (parent for node, _ in results for parent in parents(node))
    for node in ancestors(above, stops=lambda node: node.is_tested_for_nan):
        node.is_tested_for_nan = True


def _copy_overwritten(leaves: list[Leaf], overwritten: set[int]) -> None:
    """A sync gives an input's memory to its update, and a search needs the old values."""
    copies: dict[int, Tensor] = {}
    for each in leaves:
        if is_xla_tensor(each.tensor) and (key := tensor_id(each.tensor)) in overwritten:
            each.tensor = (
                copies[key] if key in copies else copies.setdefault(key, each.tensor.clone())
            )
