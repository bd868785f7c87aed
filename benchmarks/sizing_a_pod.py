"""Sizes a step of a Llama with 70 billion weights for each of 64 devices, with no memory for it."""

import os
import resource
import time

os.environ.update(PJRT_DEVICE="CPU", CPU_NUM_DEVICES="64")

import torch
import torch_xla
import transformers
from torch_xla.distributed import spmd

from torch_xla_status import profile

if __name__ == "__main__":
    start = time.perf_counter()
    torch_xla.runtime.use_spmd()
    mesh = spmd.Mesh(range(64), (64,), ("fsdp",))
    config = transformers.LlamaConfig(
        hidden_size=8192,
        intermediate_size=28672,
        num_hidden_layers=80,
        num_attention_heads=64,
        num_key_value_heads=8,
        vocab_size=128256,
    )
    with torch.device("xla"):
        model = transformers.LlamaForCausalLM(config)
    for weight in model.parameters():
        if weight.dim() == 2:
            spmd.mark_sharding(weight, mesh, ("fsdp", None))
    for layer in model.model.layers:
        layer.register_forward_hook(
            lambda _, __, hidden: spmd.mark_sharding_with_gradients(
                hidden, mesh, ("fsdp", None, None)
            )
        )
    tokens = torch.randint(config.vocab_size, (64, 2048)).to("xla")
    spmd.mark_sharding(tokens, mesh, ("fsdp", None))
    optimizer = torch.optim.AdamW(model.parameters())
    with profile(run=False) as report:
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
    print(report)
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    seconds = time.perf_counter() - start
    print(f"{model.num_parameters():,} weights, in {seconds:.0f} s and {used:.1f} GiB")
