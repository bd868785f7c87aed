"""What two default checks add to a training step: hash collisions, and indices from the host."""

import statistics
import time
from collections.abc import Callable
from unittest import mock

import torch
import torch.nn.functional as F
import torch_xla
from models import resnet_step, segnet_step, transformer_step
from timing import finish, print_header, print_row

from torch_xla_status._xla import xlac


def seconds_of(work: Callable[[], object]) -> float:
    """Counts this thread alone: the device's threads share the cores."""
    start = time.thread_time()
    work()
    return time.thread_time() - start


def sync_and_allocate() -> None:
    """glibc merges the blocks of the freed nodes at the next large allocation, whoever makes it."""
    torch_xla.sync()
    bytearray(100_000)


def walking_the_graph() -> None:
    """Our walk brings the nodes into the cache for stock's, so whole syncs are compared."""
    print_header(["Step", "tracing (ms)", "added to its sync (ms)", "share (%)"])
    for name, make in {
        "Transformer": transformer_step,
        "ResNet-18": resnet_step,
        "SegNet": segnet_step,
    }.items():
        step, tracing, added = make(), [], []
        for _ in range(30):
            syncs = []
            for marker in (xlac.XLAC._xla_step_marker, xlac.stock["_xla_step_marker"]):
                start = time.perf_counter()  # Autograd traces on a thread of its own.
                step()
                tracing.append(time.perf_counter() - start)
                with mock.patch.object(xlac.XLAC, "_xla_step_marker", marker):
                    syncs.append(seconds_of(sync_and_allocate))
                finish([])
            added.append(syncs[0] - syncs[1])
        traced, extra = statistics.median(tracing), statistics.median(added)
        print_row(name, 1e3 * traced, 1e3 * extra, 100 * extra / traced)


def checking_indices() -> None:
    """Booleans are moved as integers are, but not kept. Both then become indices on the device."""
    table, logits = torch.ones(4000, 8).to("xla"), torch.ones(8 * 127, 4000).to("xla")

    def batch(tokens: torch.Tensor) -> None:
        moved = tokens.to("xla").long()
        F.embedding(moved[:, :-1], table)
        F.cross_entropy(logits, moved[:, 1:].reshape(-1))

    tokens = torch.randint(2, (8, 128))
    kinds = {"checked": tokens.char(), "unchecked": tokens.bool()}
    times: dict[str, list[float]] = {name: [] for name in kinds}
    for _ in range(2000):
        for name, each in kinds.items():
            times[name].append(seconds_of(lambda each=each: batch(each)))
    added = statistics.median(times["checked"]) - statistics.median(times["unchecked"])
    print(f"\nChecking a batch of 8 x 128 ids and labels adds {1e6 * added:.0f} µs")


if __name__ == "__main__":
    walking_the_graph()
    checking_indices()
