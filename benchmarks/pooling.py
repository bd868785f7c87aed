"""Times roll and pooling: ours, stock, PyTorch's CPU kernels, jitted JAX, and a plain copy."""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from matplotlib import pyplot
from timing import finish, medians, print_header, print_row, restart_without_page_faults, timed
from workloads import IN_A_NETWORK, MAIN, OTHER_WINDOWS, Workload

PEERS = ["stock", "CPU kernels", "JAX"]


def jax_step(workload: Workload) -> Callable[[], Any]:
    assert workload.jax_op is not None
    inputs = [
        jax.numpy.asarray(np.random.standard_normal(shape), "float32")
        for shape in workload.operand_shapes
    ]

    def conv(x: Any, weight: Any) -> Any:
        return jax.lax.conv(x, weight, [1] * (x.ndim - 2), "VALID")

    function = workload.function(workload.jax_op, conv, jax.nn.relu)

    @jax.jit
    def step(*inputs: Any) -> Any:
        if not workload.train:
            return function(*inputs)
        y, pullback = jax.vjp(function, *inputs)
        return y, pullback(y)

    return lambda: jax.block_until_ready(step(*inputs))


def measure(workload: Workload, rounds: int) -> dict[str, float]:
    step, source = workload.step("xla"), torch.randn(workload.shape).to("xla")
    contenders = {
        "ours": timed(lambda: finish(step())),
        "stock": timed(lambda: finish(step()), stock=True),
        "CPU kernels": timed(workload.step("cpu")),
        "copy": timed(lambda: finish([-source])),
    }
    if workload.jax_op:
        contenders["JAX"] = timed(jax_step(workload))
    return {name: 1e3 * seconds for name, seconds in medians(contenders, rounds).items()}


def speedups(row: dict[str, float]) -> tuple[float, float]:
    fastest = min(row[peer] for peer in PEERS if peer in row)
    return row["stock"] / row["ours"], fastest / row["ours"]


def report(workloads: list[Workload], rounds: int) -> list[dict[str, float]]:
    columns = ["ours", *PEERS, "copy"]
    print_header(["Workload (ms)", *columns, "stock / ours", "fastest peer / ours"])
    rows = []
    for workload in workloads:
        rows.append(row := measure(workload, rounds))
        print_row(workload.name, *(row.get(c, "") for c in columns), *speedups(row))
    stock, best = map(statistics.geometric_mean, zip(*map(speedups, rows), strict=True))
    print(f"\nGeometric mean: {stock:.2f}x stock, {best:.2f}x the fastest peer")
    return rows


def draw(rows: list[dict[str, float]], path: str) -> None:
    figure, axes = pyplot.subplots(figsize=(9, 6), layout="constrained")
    for i, name in enumerate(["ours", *PEERS]):
        places = np.arange(len(rows)) + (i - 1.5) / 5
        axes.barh(places, [row.get(name, 0) for row in rows], 0.2, label=name)
    axes.set_yticks(range(len(rows)), [workload.name for workload in MAIN])
    axes.invert_yaxis()
    axes.set_xlabel("median time in ms; shorter is better")
    axes.legend()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    restart_without_page_faults()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--chart", help="PNG file to draw the main table in")
    args = parser.parse_args()
    main_rows = report(MAIN, args.rounds)
    report(OTHER_WINDOWS, args.rounds)
    report(IN_A_NETWORK, args.rounds)
    if args.chart:
        draw(main_rows, args.chart)
