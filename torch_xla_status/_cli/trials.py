"""`doctor --ops`: compares each family of ops with CPU, and times it against stock."""

import contextlib
import functools
import itertools
import math
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import torch
import torch_xla
from torch import Tensor
from torch.utils import _pytree as pytree

from .._debug.comparing.block import compare
from .._install.switch import disabled
from .._ops._core.skipping import SKIPPED, VARIABLE
from .families import LARGE, SMALL, TRIALS, WORKLOADS, Trial
from .progress import Progress

_T = TypeVar("_T")

_TURNS, _STEPS = 3, 3
_SLOWER = 1.25  # Times stock's. Two runs of one graph can differ by nearly this.


class _Row(NamedTuple):
    family: str
    fault: str
    ours: float | str  # Seconds, or what went wrong.
    stock: float | str

    @property
    def is_wrong(self) -> bool:
        return bool(self.fault) or isinstance(self.ours, str)

    @property
    def ratio(self) -> float | None:
        if isinstance(self.ours, str) or isinstance(self.stock, str):
            return None
        return self.ours / self.stock

    def __str__(self) -> str:
        times = [f"{1e3 * t:.2f}" if isinstance(t, float) else f"FAILED: {t}" for t in self[2:]]
        verdict = f"FAILED: {self.fault}" if self.fault else "matches"
        cells = [self.family, verdict, *times, f"{self.ratio:.2f}" if self.ratio else ""]
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _values(shape: tuple[int, ...]) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to("xla")


def _with_gradient(trial: Trial, values: Tensor) -> list[Tensor]:
    leaf = values.detach().requires_grad_()
    results = pytree.tree_leaves(trial(leaf))
    for result in results:
        if result.requires_grad:
            result.backward(result.detach().cos(), retain_graph=True)
    return [leaf, *(result.detach() for result in results)]


def _differences(trial: Trial) -> str:
    with compare() as report:
        _with_gradient(trial, _values(SMALL))
    return "; ".join(f"{d.op}: {d.what} is off by {d.error:.2g}" for d in report.differences)


def _seconds(trial: Trial, on_stock: bool) -> float:
    """Returns the quickest of a few steps. The first may compile."""
    values = _values(LARGE)

    def step() -> float:
        start = time.perf_counter()
        results = [*_with_gradient(trial, values), values.new_ones(()) + 1]
        torch_xla.sync()
        results[-1].item()  # A graph's results become ready together.
        return time.perf_counter() - start

    with disabled() if on_stock else contextlib.nullcontext():
        return min(step() for _ in range(_STEPS))


def _or_its_error(attempt: Callable[[], _T]) -> _T | str:
    try:
        return attempt()
    except Exception as error:
        first_line, _, _ = str(error).partition("\n")
        return f"{type(error).__name__}: {first_line}"


def _times(workload: Trial) -> list[float | str]:
    """Ours and stock's. They take turns, so that a busy moment does not decide."""
    times: list[float | str] = [math.inf, math.inf]
    for _, on_stock in itertools.product(range(_TURNS), (False, True)):
        if isinstance(best := times[on_stock], float):
            new = _or_its_error(functools.partial(_seconds, workload, on_stock))
            times[on_stock] = new if isinstance(new, str) else min(best, new)
    return times


def _try(family: str) -> _Row:
    with warnings.catch_warnings():
        # torch_xla's `inverse` and `svd` make PyTorch doubt the gradients that are checked here.
        warnings.filterwarnings("ignore", ".*an autograd kernel was not registered")
        fault = _or_its_error(lambda: _differences(TRIALS[family]))
        return _Row(family, fault, *_times(WORKLOADS[family].run))


def _print_advice(rows: list[_Row]) -> None:
    unfit = [row.family for row in rows if row.is_wrong or (row.ratio or 0) > _SLOWER]
    if not unfit:
        print("\nNo family is wrong, or slower than on stock.")
        return
    ops = {*SKIPPED, *(op for family in unfit for op in WORKLOADS[family].ops.split())}
    print(f"\nWrong, or over {_SLOWER} times stock's time: {', '.join(unfit)}.")
    print("This leaves them to stock, whose own faults docs/ops.md lists:")
    print(f"{VARIABLE}={','.join(sorted(ops))}")


def try_ops() -> bool:
    """Prints a table, and returns whether every family agrees with CPU."""
    progress, rows = Progress(), []
    for number, family in enumerate(TRIALS, 1):
        progress.show(f"trying {family}, {number} of {len(TRIALS)}")
        rows.append(_try(family))
    print(f"\n| Family | Against CPU | ms for {list(LARGE)} | stock's ms | ratio |")
    print("|---|---|---|---|---|", *rows, sep="\n")
    _print_advice(rows)
    return not any(row.is_wrong for row in rows)
