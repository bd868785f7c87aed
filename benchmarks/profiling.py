"""What profile() finds and costs: on three training steps, and on a Llama that is only sized."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from lowered_models import UNet
from models import Step, resnet_step, training_step, transformer_step
from timing import finish, medians, print_header, print_row, timed

from torch_xla_status import profile


def unet_step() -> Step:
    return training_step(UNet(), torch.randn(8, 3, 96, 96), torch.randint(8, (8, 96, 96)))


def measure(name: str, dump: Path) -> None:
    step = STEPS[name]()

    def profiled() -> tuple[Any, float, float]:
        """Returns the report, the seconds of the step, and those of the block's end."""
        with profile() as report:
            seconds = timed(lambda: finish(step()), warm_up=False)()
            start = time.perf_counter()
        return report, seconds, time.perf_counter() - start

    for _ in range(3):
        finish(step())
    report, _, _ = profiled()
    memory = sum(each.bytes for each in report.memory if each.line) / report.peak_bytes
    seconds = sum(t.seconds for t in report.time if t.line) / sum(t.seconds for t in report.time)
    usage = max(dump.glob("*memory-usage-report.txt")).read_text()
    compilers = int(re.findall(r"Total bytes used: (\d+)", usage)[0])
    shares = (f"{100 * each:.1f}" for each in (report.peak_bytes / compilers, memory, seconds))
    contenders = {
        "ours": lambda: profiled()[1],
        "plain": timed(lambda: finish(step()), warm_up=False),
        "end": lambda: profiled()[2],
    }
    ours, plain, end = (1e3 * each for each in medians(contenders, 7).values())
    print_row(name, report.peak_bytes / 2**20, *shares, ours, plain, ours / plain, end)


def size_a_llama() -> None:
    start = time.perf_counter()
    with torch.device("xla"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig())
    optimizer, tokens = (
        torch.optim.AdamW(model.parameters()),
        torch.randint(32000, (1, 2048)).to("xla"),
    )
    with profile(run=False) as report:
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    print(
        f"\nLlama with {model.num_parameters():,} weights: {report.peak_bytes / 2**30:.1f} GiB,",
        end=" ",
    )
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"found in {time.perf_counter() - start:.0f} s and {used:.1f} GiB")


STEPS = {"Transformer": transformer_step, "ResNet-18": resnet_step, "UNet": unet_step}

if __name__ == "__main__" and len(sys.argv) > 1:
    measure(sys.argv[1], Path(sys.argv[2]))
elif __name__ == "__main__":
    shares = ["of the compiler's (%)", "peak at a line (%)", "time at a line (%)"]
    print_header(
        ["Step", "peak (MiB)", *shares, "ms", "plain (ms)", "ratio", "the block's end (ms)"]
    )
    for name in STEPS:  # Each has a process of its own, whose compiler writes down its figure.
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"XLA_FLAGS": f"--xla_dump_to={folder}"}
            subprocess.run([sys.executable, __file__, name, folder], env=environment, check=True)
    size_a_llama()
