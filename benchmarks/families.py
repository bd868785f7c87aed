"""Time and memory against stock, over families of arguments, at the usual size and ten times it.

No call may take over 1.5 times stock's time, or twice its memory. The rows that do are marked.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import re
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from family_cases import CASES, Maker
from timing import finish, print_header, print_row
from torch.utils import _pytree as pytree

import torch_xla_status

MOST_TIME, MOST_MEMORY = 1.5, 2.0
# Below these, a ratio shows the cost of a step and the allocator's grain.
LEAST_MILLISECONDS, LEAST_MEBIBYTES = 2.0, 16.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MOST_BYTES = 10 << 30  # A call that needs more fails, and leaves the machine running.


def mebibytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def make_step(expression: str, scale: int) -> tuple[Callable[[], None], float]:
    """Returns a step that runs the call and its gradients, and the size of its inputs."""
    maker = Maker(scale)

    def step() -> None:
        results = [t for t in pytree.tree_leaves(maker.evaluate(expression)) if torch.is_tensor(t)]
        kept = [result * 2 for result in results]
        if tracked := [result for result in results if result.requires_grad]:
            kept += torch.autograd.grad(tracked, maker.leaves, tracked, allow_unused=True)
        del results, tracked
        finish(kept)

    step()
    return step, maker.bytes / 2**20


def measure(expression: str, scale: int, on_stock: bool) -> tuple[float, float]:
    """Returns the milliseconds and the peak memory of a warm step, its inputs included."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    # Left to itself, glibc gives freed memory back in some runs, which then time page faults.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
    with torch_xla_status.disabled() if on_stock else contextlib.nullcontext():
        step, inputs = make_step(expression, scale)
        step()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # It resets the peak.
        before, seconds = mebibytes("VmRSS"), list[float]()
        while len(seconds) < 3 or (len(seconds) < 25 and sum(seconds) < 0.5):
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds), mebibytes("VmHWM") - before + inputs


def in_a_new_process(*args: Any) -> tuple[float, float] | None:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(measure, args).get(timeout=60)
        except (multiprocessing.TimeoutError, MemoryError, RuntimeError, ValueError):
            return None


def compare(expression: str, scale: int) -> bool:
    """Prints a row, and returns whether it is within the limits."""
    ours, stock = (in_a_new_process(expression, scale, on_stock) for on_stock in (False, True))
    if not (ours and stock):
        print_row(f"`{expression}`", scale, "ours fails" if not ours else "stock fails")
        return ours is not None
    slower = ours[0] / max(stock[0], LEAST_MILLISECONDS)
    larger = ours[1] / max(stock[1], LEAST_MEBIBYTES)
    is_within = slower <= MOST_TIME and larger <= MOST_MEMORY
    figures = ours[0], stock[0], slower, round(ours[1]), round(stock[1]), larger
    print_row(f"`{expression}`", scale, *figures, "" if is_within else "OVER")
    return is_within


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="regular expression for the calls")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    print_header(["Call", "n", "ms", "stock", "ratio", "MiB", "stock", "ratio", ""])
    chosen = filter(re.compile(options.only).search, CASES)
    within = [compare(expression, scale) for expression in chosen for scale in options.scales]
    print(f"\n{sum(within)} of {len(within)} rows are within the limits.")
