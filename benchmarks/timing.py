"""What the benchmarks share: interleaved timing, and running xla work to completion."""

import contextlib
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

os.environ.setdefault("PJRT_DEVICE", "CPU")

import torch
import torch_xla

import torch_xla_status

Timed = Callable[[], float]


def restart_without_page_faults() -> None:
    """glibc maps each large block afresh, so a benchmark would time page faults, for everyone."""
    if "GLIBC_TUNABLES" not in os.environ:
        settings = ["hugetlb=1", "mmap_max=0", f"trim_threshold={1 << 34}", "arena_max=1"]
        environment = os.environ | {
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{s}" for s in settings)
        }
        os.execve(sys.executable, sys.orig_argv, environment)


def finish(kept_alive: Iterable[torch.Tensor]) -> None:
    """Runs the pending graph and waits for it. On CPU, sync(wait=True) returns before that."""
    marker = torch.ones((), device="xla") + 1  # A graph's outputs become ready together.
    torch_xla.sync(wait=True)
    marker.item()


@contextlib.contextmanager
def switched(stock: bool) -> Iterator[None]:
    """Switches for either contender: the pause lets the last graph's threads come to rest."""
    torch_xla_status.disable()
    torch_xla_status.enable()
    with torch_xla_status.disabled() if stock else contextlib.nullcontext():
        yield


def timed(work: Callable[[], Any], stock: bool = False, warm_up: bool = True) -> Timed:
    """Returns a function that gives the seconds that `work` takes, with us or on stock."""

    def measure() -> float:
        with torch_xla_status.disabled() if stock else contextlib.nullcontext():
            if warm_up:
                work()
            start = time.perf_counter()
            work()
            return time.perf_counter() - start

    return measure


def medians(contenders: Mapping[str, Timed], rounds: int) -> dict[str, float]:
    """Takes turns in shuffled order, so that drift and the allocator's state hit all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name, measure in shuffler.sample(list(contenders.items()), len(contenders)):
            time.sleep(0.02)  # The last contender's threads spin for a while.
            measure()
            samples[name].append(measure())
    return {name: statistics.median(times) for name, times in samples.items()}


def print_row(*cells: Any) -> None:
    words = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(words), "|", flush=True)


def print_header(columns: Sequence[str]) -> None:
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")
