"""Runs a graph with the tools' probes, and names the op that made it fail."""

import bisect
import contextlib
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from ... import _C
from ..._errors import StatusError
from ..._errors.classifier import XLA_ERRORS, execution_error, is_interruption, is_out_of_memory
from ..._execution import entry
from ..._execution.graphs import communicates
from ..._execution.hooks import Run
from ..._xla import modes, runtime
from ..._xla.tensor_info import pending_among
from .largest_results import largest_holders
from .listener import Probe
from .tape import Node, OpTape, ancestors

COPY_OF_A_FALLBACK = "aten::_to_cpu"


def is_in_a_fallback() -> bool:
    """Whether the read under way is made by an op, and not by the program."""
    return _C.observed_depth() > 1 or _C.observed_call()[0] == COPY_OF_A_FALLBACK


def may_run_now(tensors: Sequence[Tensor]) -> bool:
    """Whether a graph of our own may compute the tensors, outside a sync."""
    return runtime.execution_is_allowed() and not communicates(tensors)


@contextlib.contextmanager
def with_probes(run: Run, tape: OpTape, roots: list[Tensor], probes: list[Probe]) -> Iterator[None]:
    """Wraps the run of `roots`, adds the probes to it, and brings their tensors to the host."""
    probes = [each for each in probes if each.tensors and each.tensors[0].device == run.device]
    roots += (tensor for probe in probes for tensor in probe.tensors)
    roots[:] = pending_among([tensor for tensor in roots if tensor.device == run.device])
    if not roots or modes.is_eager() or not runtime.execution_is_allowed():
        yield
        return
    try:
        with _blaming_an_op_on_the_tape(run.kind, tape, roots):
            if not run.ends_step:
                entry.compute_without_hooks(roots)
            yield
            values = iter(runtime.fetch([tensor for probe in probes for tensor in probe.tensors]))
    except StatusError:
        for probe in probes:
            probe.drop()
        raise
    for probe in probes:
        probe.tensors = [next(values) for _ in probe.tensors]


def compute(tape: OpTape, roots: list[Tensor]) -> None:
    """Runs a graph of our own. The sync that follows then has nothing left to do."""
    with _blaming_an_op_on_the_tape("read", tape, roots):
        entry.compute_without_hooks(roots)


@contextlib.contextmanager
def _blaming_an_op_on_the_tape(op: str, tape: OpTape, roots: list[Tensor]) -> Iterator[None]:
    kept = [result[0] for result in map(tape.result_of, roots) if result]
    try:
        with blaming_the_failing_op(op, kept, tape.brief):
            yield
    except StatusError:
        tape.brief.clear()
        raise
    finally:
        # A traceback keeps its frames, and the program must be free to drop what failed.
        roots.clear()
        kept.clear()


@contextlib.contextmanager
def blaming_the_failing_op(
    op: str, kept: Sequence[Node] = (), others: Iterable[Node] = ()
) -> Iterator[None]:
    """Turns XLA's error into a StatusError that names the op at fault, among these nodes."""
    try:
        yield
    except XLA_ERRORS as failure:
        if isinstance(failure, StatusError) or is_interruption(failure):
            raise
        if not is_out_of_memory(failure):
            culprit = _first_that_fails(
                [n for n in ancestors([*kept, *others]) if not n.ran_in_cpu_fallback]
            )
            raise execution_error(op, failure, culprit) from failure
        if lines := largest_holders(ancestors([*kept, *others]), set(kept)):
            note = "\n  ".join(["Before fusion, these hold the most at its peak:", *lines])
            vars(failure).setdefault("__notes__", []).append(note)
        raise execution_error(op, failure) from failure


def _first_that_fails(nodes: list[Node]) -> str:
    """Bisects for the first op with which the nodes no longer compile, and describes it."""

    def on_zeros(node: Node) -> list[Tensor]:
        specs = node.replay.inputs
        return node.replay([torch.zeros(size, dtype=dtype, device="xla") for size, dtype in specs])

    def fail(last: int) -> bool:
        try:
            with modes.above_functionalization():
                runtime.try_compiling(
                    lambda: [t for node in nodes[: last + 1] for t in on_zeros(node)]
                )
        except XLA_ERRORS:
            return True
        return False

    position = bisect.bisect_left(range(len(nodes)), True, key=fail)
    return str(nodes[position]) if position < len(nodes) else ""
