"""Times whole training steps, with the extension against stock and under its tools."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from models import Step, resnet_step, segnet_step, transformer_step
from timing import Timed, finish, medians, print_header, print_row, timed
from torch_xla.debug import metrics

from torch_xla_status import checked, disabled, explain

Block = Callable[[], contextlib.AbstractContextManager[Any]]


def warmed_up(step: Step, block: Block) -> tuple[Timed, int, float]:
    """Returns the timed step, and the count and the seconds of its first steps' compiles."""

    def run() -> None:
        finish(step())

    metrics.clear_all()
    with block():
        for _ in range(4):
            run()
    compiles, nanoseconds, _ = metrics.metric_data("CompileTime") or (0, 0, None)

    def measure() -> float:
        with block():
            return timed(run, warm_up=False)()

    return measure, compiles, nanoseconds / 1e9


def compare(
    name: str, make: Callable[..., Step], block: Block, baseline: Block, **options: Any
) -> None:
    first, *our_compiles = warmed_up(make(**options), block)
    second, *their_compiles = warmed_up(make(), baseline)
    ours, theirs = medians({"subject": first, "baseline": second}, 15).values()
    compiles = ("{} in {:.1f} s".format(*each) for each in (our_compiles, their_compiles))
    print_row(name, 1e3 * ours, 1e3 * theirs, ours / theirs, *compiles)


if __name__ == "__main__":
    plain = contextlib.nullcontext
    print_header(["Training step", "ms", "against (ms)", "ratio", "compiles", "against"])
    compare("Transformer, against stock", transformer_step, plain, disabled)
    compare("ResNet-18, against stock", resnet_step, plain, disabled)
    compare("SegNet, against stock", segnet_step, plain, disabled)
    short = functools.partial(transformer_step, 1, 8)  # The optimizer takes most of this step.
    compare("Transformer on 8 tokens, fused against unfused", short, plain, plain, fused=True)
    # Other shapes, so that neither side finds its graphs compiled.
    for name, batch, block in [
        ("explain()", 32, explain),
        ("checked()", 16, checked),
        ("checked(nans=True)", 4, lambda: checked(nans=True)),
    ]:
        make = functools.partial(transformer_step, batch, 1024 // batch)
        compare(f"Transformer, `{name}` against plain", make, block, plain)
