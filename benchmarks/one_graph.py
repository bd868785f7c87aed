"""Times the training steps that fall back on stock, and lists the fallbacks of both sides."""

import contextlib
import sys

import torch
import torch_xla
import transformers
from lowered_models import STEPS
from models import Step
from timing import medians, print_header, print_row
from torch_xla.debug import metrics
from training import Block, warmed_up

from torch_xla_status import disabled


def fallbacks() -> str:
    """Stock counts a read as a fallback too."""
    names = (name.removeprefix("aten::") for name in metrics.executed_fallback_ops())
    return ", ".join(f"`{name}`" for name in names if name != "_local_scalar_dense") or "none"


def as_one_graph(step: Step) -> Step:
    """It raises if the step runs a graph before its end."""
    return torch_xla.compile(step, full_graph=True)


def compare(name: str) -> None:
    our_step, stock_step = STEPS[name](), STEPS[name]()
    ours, *_ = warmed_up(as_one_graph(our_step), contextlib.nullcontext)
    our_fallbacks = fallbacks()
    stock, *_ = warmed_up(stock_step, disabled)
    stock_fallbacks = fallbacks()
    our_time, stock_time = medians({"ours": ours, "stock": stock}, 15).values()
    times = 1e3 * our_time, 1e3 * stock_time, our_time / stock_time
    print_row(name, *times, our_fallbacks, stock_fallbacks)


def generation_fallbacks(block: Block) -> str:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    metrics.clear_counters()
    with block():
        model.to("xla").generate(torch.randn(1, 80, 3000).to("xla"), max_new_tokens=3)
    return fallbacks()


if __name__ == "__main__":
    print_header(["Training step", "ms", "stock (ms)", "ratio", "fallbacks", "on stock"])
    for name in sys.argv[1:] or STEPS:
        compare(name)
    if not sys.argv[1:]:
        both = map(generation_fallbacks, (contextlib.nullcontext, disabled))
        print_row("Whisper's `generate`", "", "", "", *both)
