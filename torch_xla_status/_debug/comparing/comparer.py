"""compare(): repeats each op on CPU, from the device's own inputs."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..._C import Detail
from ..._errors import python_error
from ..._errors.classifier import is_interruption
from ..._execution import entry
from ..._ops._core.records import Record
from ..._ops._core.specified import Results
from ..._xla import runtime
from ..._xla.emit import identity
from ..._xla.tensor_info import has_buffer, has_node, is_dynamic, is_xla_tensor, pending_among
from ..observing.listener import Listener, ObservedOp, OpCallback
from ..observing.observer import observing
from . import tolerance
from .report import Comparison


def _fetch(tensor: Tensor) -> Tensor:
    if not is_xla_tensor(tensor):
        return tensor
    if has_node(tensor) and not (pending_among([tensor]) or has_buffer(tensor)):
        tensor = identity("xla::copied", tensor)  # A fetch would give a copy its source's buffer.
    if pending_among([tensor]):
        entry.compute_without_hooks([tensor])  # The next op's graph starts from here.
    if tensor.dtype == torch.complex128:  # Stock's transfer drops its imaginary part.
        return torch.view_as_complex(_fetch(torch.view_as_real_copy(tensor)))
    return runtime.fetch([tensor])[0]


class _OpInputs:
    """An op's arguments, with the values that its xla tensors had before it ran."""

    def __init__(self, record: Record, args: Sequence[Any]) -> None:
        self.record, self.name = record, record.op.overloadpacket.__name__
        parameters = record.op._schema.arguments
        self._arguments = {each.name: arg for each, arg in zip(parameters, args, strict=True)}
        self.values = list(map(_fetch, filter(is_xla_tensor, pytree.tree_leaves(args))))
        # Batch norm's schema does not say that it writes its running statistics.
        self._written = [
            each.name
            for each in parameters
            if (each.alias_info and each.alias_info.is_write) or each.name.startswith("running_")
        ]

    def _with(self, values: list[Tensor]) -> dict[str, Any]:
        remaining = iter(values)

        def moved(leaf: Any) -> Any:
            if isinstance(leaf, torch.device):
                return torch.device("cpu")
            return next(remaining) if is_xla_tensor(leaf) else leaf

        return pytree.tree_map(moved, self._arguments)

    def _results(self, outputs: list[Any], arguments: dict[str, Any]) -> Results:
        names = ["result"] if len(outputs) == 1 else [f"result {i}" for i in range(len(outputs))]
        named = dict(zip(names, outputs, strict=True)) | {n: arguments[n] for n in self._written}
        return {name: _fetch(each).to_dense() for name, each in named.items() if each is not None}

    def _specified(self, results: Results, values: list[Tensor]) -> Results:
        rule = self.record.specified
        return rule(results, self._with(values)) if rule else results

    def on_the_device(self, outputs: list[Tensor], expected: Results) -> Results:
        if len(outputs) < len(self.record.op._schema.returns):  # Some gradients were not wanted.
            given = iter(outputs)
            count = len(self.record.op._schema.returns)
            slots = [next(given, None) if f"result {i}" in expected else None for i in range(count)]
            return self._specified(self._results(slots, self._arguments), self.values)
        return self._specified(self._results(outputs, self._arguments), self.values)

    def on_cpu(self, values: list[Tensor]) -> Results:
        arguments = self._with(values)
        for name in self._written:
            arguments[name] = pytree.tree_map_only(Tensor, torch.clone, arguments[name])
        if forward := self.record.scratch_from:
            _, *inputs, scratch = arguments
            arguments[scratch] = forward(*(arguments[name] for name in inputs))[-1]
        outputs = pytree.tree_leaves(self.record.op(**arguments))
        return self._specified(self._results(outputs, arguments), values)


def _why_not(record: Record, tensors: Any) -> str:
    if torch.Tag.nondeterministic_seeded in record.op.tags:
        return "since they are random"
    if any(map(is_dynamic, filter(is_xla_tensor, pytree.tree_leaves(tensors)))):
        return "since their shapes are dynamic"
    return "" if runtime.execution_is_allowed() else "since `full_graph=True` forbids a read"


class Comparer(Listener):
    computes_each_op = True

    def __init__(self, rtol: float | None = None, atol: float | None = None) -> None:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if value is not None and not value >= 0:
                detail = f"expected `{name}` to be non-negative, got {value}."
                raise python_error("compare", detail, builtin=ValueError)
        self.report = Comparison()
        self.after_each: Callable[[], None] = lambda: None
        self._rtol, self._atol = rtol, atol
        self._announced: _OpInputs | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with observing() as observer:
            observer.add(self)
            try:
                yield
            finally:
                observer.remove(self)

    def detail(self) -> Detail:
        return Detail.FULL

    def before_op(self, record: Record) -> OpCallback:
        return self._keep_inputs

    def after_op(self, record: Record) -> OpCallback:
        return self._compare

    def on_missed_op(self, record: Record, reason: str) -> None:
        if not record.is_plumbing:
            self.report._skip(record.op.overloadpacket.__name__, reason)

    def _keep_inputs(self, call: ObservedOp) -> None:
        is_compared = not (call.record.is_plumbing or _why_not(call.record, call.args))
        self._announced = _OpInputs(call.record, call.args) if is_compared else None

    def _compare(self, seen: ObservedOp) -> None:
        record, place, args, outputs = seen
        call, self._announced = self._announced, None
        reason = _why_not(record, (outputs, args))
        if reason or record.is_plumbing:
            return self.on_missed_op(record, reason)
        if call is None or call.record.op is not record.op:
            call = _OpInputs(record, args)
        try:
            expected = call.on_cpu(call.values)
        except Exception as refusal:
            if is_interruption(refusal):
                raise
            return self.on_missed_op(record, "since CPU refuses them")
        self.report._compared += 1
        if found := self._largest_error(call, call.on_the_device(outputs, expected), expected):
            self.report._add(call.name, place, *found)
        self.after_each()

    def _largest_error(
        self, call: _OpInputs, actual: Results, expected: Results
    ) -> tuple[float, float, str] | None:
        """Returns the largest error beyond the tolerance, its relative size, and where it is."""
        epsilon = tolerance.epsilon(call.name, [*call.values, *expected.values()])
        noise: dict[str, float] = {}
        found = []
        for name in expected.keys() & actual.keys():
            got, want = actual[name], expected[name]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                found.append((math.inf, math.inf, f"{name} is {_type(got)}, not {_type(want)}"))
                continue
            if torch.equal(got, want):
                continue
            errors = tolerance.errors(got, want)
            allowed = self._allowed(epsilon, call.values, want)
            if (errors > allowed).any() and self._atol is None and self._rtol is None:
                noise = noise or tolerance.noise(call.on_cpu, call.values, epsilon)
                allowed = allowed + noise[name]
            if (errors > allowed).any():
                error, largest = errors.max().item(), tolerance.magnitudes(want).max().item()
                found.append((error, error / largest if largest else math.inf, name))
        return max(found, default=None)

    def _allowed(self, epsilon: float, inputs: list[Tensor], want: Tensor) -> Tensor:
        if not (want.is_floating_point() or want.is_complex()):
            return torch.zeros((), device="cpu")
        default = tolerance.default_rtol(epsilon, inputs, want)
        rtol = default if self._rtol is None else self._rtol
        atol = self._atol
        if atol is None:  # The device flushes numbers that are not normal to 0.
            atol = min(rtol, default) * tolerance.typical(want) + torch.finfo(want.dtype).tiny
        return atol + rtol * tolerance.magnitudes(want)


def _type(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
