"""Finds the op from which a NaN or an infinity descends, by running a step again, op by op."""

import collections
import re
from typing import NamedTuple

import torch
from torch import Tensor

from ..._errors import StatusError, python_error
from ..._xla import modes, runtime
from ..._xla.emit import xla_type
from ..observing.tape import Leaf, Node, Result, ancestors

# All that these write is a number from the program, so an infinity from them is meant.
_WRITES_A_CONSTANT = re.compile(r"fill|full|pad|scatter|threshold|nan_to_num")
_MOST_RANGES = 4


class _Run(NamedTuple):
    """An op whose result is not finite, with its values on the host."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    sources: frozenset[object]  # The ops and leaves above it that had only finite inputs.


def find(result: Result, values: Tensor, device: torch.device) -> StatusError | None:
    """Returns the error for the `values` of a result, or None if they are as the program meant."""
    if not _has_bad(values):
        return None
    with modes.above_functionalization(), runtime.preserving_random_state(device):
        return _Search(result, device).error(values)


def _bad(values: Tensor) -> Tensor:
    return ~values.isfinite()


def _has_bad(values: Tensor) -> bool:
    return values.is_floating_point() and not values.float().sum().isfinite() and _any(_bad(values))


def _any(flags: Tensor) -> bool:
    return bool(flags.any())


def _kind(values: Tensor) -> str:
    return "NaN" if _any(values.isnan()) else "inf" if _any(values.isposinf()) else "-inf"


def _repaired(values: Tensor, kept: Tensor | None) -> Tensor:
    """Replaces NaN and infinities with harmless values, except where `kept` is true."""
    if not _has_bad(values):
        return values
    # What overflowed has neighbours that nearly did, and that would in the next op.
    limit = torch.finfo(values.dtype).max ** 0.25
    repaired = values.nan_to_num(0.5, 0.5, 0.5).clamp(-limit, limit)
    return repaired if kept is None else values.where(kept, repaired)


def _describe(values: Tensor) -> str:
    shape = f"{xla_type(values.dtype)}[{','.join(map(str, values.shape))}]"
    finite = values[values.isfinite()]
    if finite.numel() == 0 or values.is_complex():
        return shape
    return f"{shape} in [{finite.min().item():.4g}, {finite.max().item():.4g}]"


class _Search:
    def __init__(self, target: Result, device: torch.device) -> None:
        self._target, self._device = target, device
        self._runs: dict[Node, _Run] = {}
        nodes = ancestors([target[0]])
        uses = collections.Counter(e[0] for n in nodes for e in n.inputs if isinstance(e, tuple))
        outputs: dict[Node, list[Tensor]] = {}
        for node in nodes:
            inputs = []
            for edge in node.inputs:
                if edge is None:  # It was traced before `nans=True` began.
                    return
                if isinstance(edge, Leaf):
                    inputs.append(runtime.fetch([edge.tensor])[0])
                    continue
                inputs.append(outputs[edge[0]][edge[1]])
                uses[edge[0]] -= 1
                if not uses[edge[0]]:
                    del outputs[edge[0]]
            outputs[node] = self._run(node, inputs)
            if any(map(_has_bad, outputs[node])):
                bad = (e for e, values in zip(node.inputs, inputs, strict=True) if _has_bad(values))
                sources = frozenset().union(*map(self._sources_of, bad)) or frozenset([node])
                self._runs[node] = _Run(inputs, outputs[node], sources)

    def _sources_of(self, edge: Result | Leaf | None) -> frozenset[object]:
        return self._runs[edge[0]].sources if isinstance(edge, tuple) else frozenset([edge])

    def _run(self, node: Node, inputs: list[Tensor]) -> list[Tensor]:
        if node.seed is not None:
            runtime.set_random_state(node.seed, self._device)
        return runtime.fetch(node.replay([values.to(self._device) for values in inputs]))

    def _spoils(self, result: Result, blamed: Tensor, kept: dict[int, Tensor]) -> bool:
        """Whether a `blamed` element is still bad when the inputs are repaired."""
        node, index = result
        inputs = [
            _repaired(values, kept.get(i)) for i, values in enumerate(self._runs[node].inputs)
        ]
        return _any(_bad(self._run(node, inputs)[index]) & blamed)

    def _cause(self, result: Result, blamed: Tensor) -> tuple[int, Tensor] | None:
        """Returns the input, and its elements, that the `blamed` ones of a result are due to."""
        inputs = self._runs[result[0]].inputs
        suspects = [i for i, values in enumerate(inputs) if _has_bad(values)]
        if not suspects or self._spoils(result, blamed, {}):
            return None
        suspects.sort(key=lambda i: _kind(inputs[i]) != "NaN")
        alone = (i for i in suspects if self._spoils(result, blamed, {i: _bad(inputs[i])}))
        position = next(alone, suspects[0]) if len(suspects) > 1 else suspects[0]
        elements = _bad(inputs[position])
        if len(self._sources_of(result[0].inputs[position])) == 1:
            return position, elements
        while (count := int(elements.sum())) > 1:  # Some of them may be masked away.
            half = elements & (elements.flatten().cumsum(0).view(elements.shape) <= count // 2)
            elements = half if self._spoils(result, blamed, {position: half}) else elements & ~half
        return position, elements

    def error(self, values: Tensor) -> StatusError | None:
        node, index = self._target
        if node not in self._runs or not _has_bad(self._runs[node].outputs[index]):
            return _error(
                node,
                f"its result holds {_kind(values)}, but not when the step is run again op by op, "
                "so it may come from another rank, or from how the compiler fused the ops",
            )
        has_nan = _any(values.isnan())
        output = self._runs[node].outputs[index]
        blamed = output.isnan() if _any(output.isnan()) else _bad(output)
        made_nan = None  # The op that turned an infinity into NaN.
        while cause := self._cause((node, index), blamed):
            position, blamed = cause
            edge, received = node.inputs[position], self._runs[node].inputs[position][blamed]
            if made_nan is None and has_nan and _kind(received) != "NaN":
                made_nan = node
            if isinstance(edge, Leaf):
                if _kind(received) == "-inf":
                    return self._of_a_mask(made_nan, "came in with the inputs")
                return self._of_an_input(node, position, edge)
            assert edge is not None
            node, index = edge
        made = self._run(node, [_repaired(each, None) for each in self._runs[node].inputs])[index]
        kind = _kind(made[blamed])
        if _WRITES_A_CONSTANT.search(node.op) and kind != "NaN":
            return self._of_a_mask(made_nan, f"came from {node}")
        if node is self._target[0] and node.op in ("full", "fill_"):
            return None  # A tensor of NaN, yet to be filled.
        return _error(node, f"got {kind} from finite values{self._ranges(node)}")

    def _ranges(self, node: Node) -> str:
        inputs = self._runs[node].inputs
        more = ", ..." if len(inputs) > _MOST_RANGES else ""
        return f" ({', '.join(map(_describe, inputs[:_MOST_RANGES]))}{more})" if inputs else ""

    def _of_a_mask(self, node: Node | None, story: str) -> StatusError | None:
        """An infinity that is meant is an error only if `node` has made NaN of it."""
        if node is None:
            return None
        return _error(
            node, f"got NaN from an infinity{self._ranges(node)}", f"The infinity {story}."
        )

    def _of_an_input(self, node: Node, position: int, leaf: Leaf) -> StatusError:
        values = self._runs[node].inputs[position]
        source = (
            "from work that was not recorded, such as a collective or an op before the block"
            if leaf.was_pending
            else "with the batch or the weights"
        )
        return _error(
            node, f"{_kind(values)} came in {source}, as input {position} ({_describe(values)})"
        )


def _error(node: Node, finding: str, more: str = "") -> StatusError:
    place = node.place
    forward = re.sub(r"Backward\d*$", "", place.backward_of).lower() or node.op
    where = place if place.backward_of else f"in the forward pass {place}"
    return python_error(place.called_function_name(forward), f"{finding}, {where}. {more}".rstrip())
