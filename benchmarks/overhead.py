"""What the extension costs: tracing, runs, the first compile, the import, and memory over time."""

import contextlib
import dataclasses
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torch_xla
from models import lengthening_step, transformer_step
from timing import finish, medians, print_header, print_row, switched, timed
from torch_xla.experimental.stablehlo_custom_call import stablehlo_custom_call
from workloads import MAIN

import torch_xla_status


def compare(name: str, work: Callable[[], Any], calls: int) -> None:
    def repeat() -> None:
        for _ in range(calls):
            work()

    ours, stock = medians({"ours": timed(repeat), "stock": timed(repeat, stock=True)}, 31).values()
    print_row(name, 1e6 * ours / calls, 1e6 * stock / calls, ours / stock)


def trace_calls() -> None:
    x = torch.randn(2, 3, 8, 8).to("xla")
    leaf, rows = x.clone().requires_grad_(), x[0, 0].clone()
    shapes, dtypes = [[8, 2]] * 2, [torch.float32, torch.int32]
    print_header(["Tracing (µs)", "ours", "stock", "ratio"])
    for name, work in {
        "roll": lambda: torch.roll(x, 1, 2),
        "avg_pool2d, stock's lowering": lambda: F.avg_pool2d(x, 2),
        "avg_pool2d, our lowering": lambda: F.avg_pool2d(x, 5),
        "max_pool2d": lambda: F.max_pool2d(x, 2),
        "max_pool2d with indices": lambda: F.max_pool2d(x, 2, return_indices=True),
        "max_pool2d with a gradient": lambda: F.max_pool2d(leaf, 2),
        "custom call": lambda: stablehlo_custom_call([rows], "TopK", shapes, dtypes),
        "add": lambda: x + x,
    }.items():
        compare(name, work, 500)


def run_graphs() -> None:
    x, counter = torch.ones(1).to("xla"), torch.ones(1).to("xla")
    torch_xla.sync()

    def sync_a_result(wait: bool) -> torch.Tensor:
        result = x + x
        torch_xla.sync(wait=wait)
        return result

    print_header(["Running, with its op (µs)", "ours", "stock", "ratio"])
    for name, work in {
        "`cpu()` of a computed tensor": x.cpu,
        "`item()` of a computed tensor": x.item,
        "`cpu()` of a sum": lambda: (x + x).cpu(),
        "`item()` of a sum": lambda: (x + x).item(),
        "sync of an update in place": lambda: (counter.add_(1), torch_xla.sync()),
        "sync of a sum, waited for": lambda: sync_a_result(wait=True),
        "sync of a sum, not waited for": lambda: sync_a_result(wait=False),
        "sync with nothing pending": torch_xla.sync,
    }.items():
        compare(name, work, 500)


def trace_step() -> None:
    step = transformer_step(batch=1, length=8)

    def tracing(stock: bool) -> Callable[[], float]:
        def measure() -> float:
            with switched(stock):
                start = time.perf_counter()
                parameters = step()
                seconds = time.perf_counter() - start
                finish(parameters)
            return seconds

        return measure

    ours, stock = medians({"ours": tracing(False), "stock": tracing(True)}, 101).values()
    print_row("transformer training step", 1e6 * ours, 1e6 * stock, ours / stock)
    compare("its forward and backward, on new shapes", lengthening_step(), 1)


def first_compile() -> None:
    print_header(["First call, compile included (ms)", "ours", "stock", "ratio"])
    for workload in MAIN:
        times = []
        for stock, factors in (False, (1, 3, 5)), (True, (2, 4, 6)):
            # Each batch size is a new graph, and two channels keep the run itself short.
            small = dataclasses.replace(workload, shape=(1, 2, *workload.shape[2:]))
            steps = [small.step("xla", factor) for factor in factors]
            times.append(
                statistics.median(
                    timed(lambda s=s: finish(s()), stock, warm_up=False)() for s in steps
                )
            )
        print_row(workload.name, 1e3 * times[0], 1e3 * times[1], times[0] / times[1])


def import_time() -> None:
    code = (
        "import time, torch_xla; start = time.perf_counter(); import torch_xla_status; "
        "print(time.perf_counter() - start)"
    )
    seconds = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    print(f"\nImport, after torch_xla's: {1e3 * statistics.median(seconds):.0f} ms")


def resident_mib() -> float:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 2**20


def growth(name: str, work: Callable[[int], Any]) -> None:
    for i in range(100_000, 120_000):  # Fills the caches.
        work(i)
    before = resident_mib()
    for i in range(100_000):
        work(i)
    print(f"Memory over 100,000 {name}: {resident_mib() - before:+.1f} MiB")


def long_runs() -> None:
    x = torch.ones(1, 1).to("xla")

    def fail(_: int) -> None:
        with contextlib.suppress(torch_xla_status.StatusError):
            torch.roll(x, [])

    growth("errors", fail)
    growth("distinct shapes", lambda i: x.expand(300 + i // 400, 300 + i % 400))


if __name__ == "__main__":
    for section in (trace_calls, trace_step, run_graphs, first_compile, import_time, long_runs):
        section()
