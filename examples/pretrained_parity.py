"""Checks that two pretrained models run as they do without the extension.

Needs the `models` extra. Exits non-zero if outputs, compiles or fallbacks differ.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import timm
import torch
import torch_xla
from torch_xla.debug import metrics
from transformers import AutoModelForCausalLM

import torch_xla_status


def run(model: torch.nn.Module, forward: Callable[[], torch.Tensor], stock: bool) -> Any:
    metrics.clear_counters()
    with torch_xla_status.disabled() if stock else contextlib.nullcontext():
        for _ in range(3):
            model.zero_grad()
            output = forward()
            output.square().mean().backward()
            torch_xla.sync()
    # Counts every graph run, so a graph that one side has already compiled counts for both.
    graphs = sum(metrics.counter_value(c) or 0 for c in ("UncachedCompile", "CachedCompile"))
    costs = graphs, metrics.executed_fallback_ops()
    compiles = metrics.counter_value("UncachedCompile") or 0
    return [output.detach().cpu(), *(p.grad.cpu() for p in model.parameters())], costs, compiles


def compare(name: str, model: torch.nn.Module, forward: Callable[[], torch.Tensor]) -> None:
    torch_xla.sync()
    expected, stock_costs, stock_compiles = run(model, forward, stock=True)
    actual, costs, compiles = run(model, forward, stock=False)
    # Only the outputs must agree: stock's gradients through batch norm are the less exact.
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-3, atol=1e-3)
    assert costs == stock_costs and compiles <= stock_compiles, (costs, compiles)
    worst = max((a - e).abs().max().item() for a, e in zip(actual, expected, strict=True))
    print(
        f"{name}: outputs and gradients differ by at most {worst:.1e}; "
        f"graphs run and fallbacks {costs} on both; "
        f"{stock_compiles} compiles without the extension, then {compiles} with it"
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    gpt = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to("xla").eval()
    tokens = torch.randint(50257, (2, 32)).to("xla")
    compare("distilgpt2", gpt, lambda: gpt(tokens).logits)
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True).to("xla").train()
    images = torch.randn(4, 3, 96, 96).to("xla")
    compare("resnet18", resnet, lambda: resnet(images))
