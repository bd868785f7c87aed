"""Runs two real models on xla beside CPU, then makes the usual mistakes."""

import sys
import traceback
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision
from torch_xla.debug import metrics
from torch_xla.experimental.stablehlo_custom_call import stablehlo_custom_call

import torch_xla_status


def compare(name: str, model: torch.nn.Module, x: torch.Tensor, counter: str) -> None:
    # With fresh BatchNorm statistics, the output would hardly depend on the input.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm3d):
            module.momentum = 1.0
    model.train()(torch.cat([x, torch.randn_like(x)]))
    model.eval()
    expected, other = model(x), model(x.flip(-1))
    tolerance = 0.01 * (expected - other).abs().max().item()

    metrics.clear_counters()
    error = (model.to("xla")(x.to("xla")).cpu() - expected).abs().max().item()
    print(
        f"{name}: differs from CPU by {error:.1e}, where a mirrored input differs by "
        f"{100 * tolerance:.1e}; {metrics.counter_value(counter)} calls of {counter}"
    )
    if not error < tolerance or metrics.executed_fallback_ops():
        sys.exit(f"{name} does not match CPU, or left the device.")


def show_mistake(title: str, mistake: Callable[[], object]) -> None:
    print(f"\n--- {title}")
    try:
        mistake()
    except torch_xla_status.StatusError as error:
        print("".join(traceback.format_exception_only(error)), end="")
    else:
        sys.exit("That should have failed.")


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    compare("swin_t", torchvision.models.swin_t(), torch.randn(1, 3, 224, 224), "xla::roll")
    s3d = torchvision.models.video.s3d()
    compare("s3d", s3d, torch.randn(1, 3, 16, 224, 224), "xla::max_pool3d")

    clip = torch.randn(1, 3, 8, 224, 224).to("xla")
    show_mistake("A clip too short for the network", lambda: s3d(clip))
    show_mistake("A kernel of the wrong length", lambda: F.avg_pool3d(clip, [2, 2]))
    show_mistake(
        "A custom call with two shapes and one dtype",
        lambda: stablehlo_custom_call([clip], "my_kernel", [[1], [1]], [torch.int8]),
    )


if __name__ == "__main__":
    main()
