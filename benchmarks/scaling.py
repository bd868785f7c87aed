"""Time and peak memory at one and ten times the batch, each in a fresh process."""

import resource
import subprocess
import sys

from timing import finish, print_header, print_row, timed
from workloads import MAIN, OTHER_WINDOWS

WORKLOADS = [*MAIN, *OTHER_WINDOWS]


def measure(index: int, factor: int, stock: bool) -> None:
    """Prints the best time in ms, and the MiB that the inputs and the runs added at their peak."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    step = WORKLOADS[index].step("xla", factor)
    seconds = min(timed(lambda: finish(step()), stock, warm_up=False)() for _ in range(3))
    print(1e3 * seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)


def in_fresh_process(*args: int) -> list[float]:
    output = subprocess.check_output([sys.executable, __file__, *map(str, args)])
    return list(map(float, output.split()))


if __name__ == "__main__" and len(sys.argv) > 1:
    measure(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "1")
elif __name__ == "__main__":
    print_header(
        ["Workload", "ms", "ms at 10x", "MiB", "MiB at 10x", "stock's MiB at 10x", "ratio"]
    )
    for i, workload in enumerate(WORKLOADS):
        (ms, mib), (ms_10, mib_10) = in_fresh_process(i, 1, 0), in_fresh_process(i, 10, 0)
        _, stock_mib = in_fresh_process(i, 10, 1)
        sizes = map(round, (mib, mib_10, stock_mib))
        print_row(workload.name, ms, ms_10, *sizes, mib_10 / stock_mib)
