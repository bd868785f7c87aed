"""Fine-tunes a small transformer on four devices, resumes on another mesh, and checks it.

It needs no TPU: python examples/sharded_finetune.py
"""

import os
import tempfile

os.environ.setdefault("PJRT_DEVICE", "CPU")
os.environ.setdefault("CPU_NUM_DEVICES", "4")

import torch
import torch.distributed.checkpoint as dcp
import torch_xla
import transformers
from torch_xla.distributed import spmd
from torch_xla.distributed.parallel_loader import MpDeviceLoader
from torch_xla.experimental import distributed_checkpoint as xc

import torch_xla_status  # noqa: F401


def new_model(seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=64, num_hidden_layers=2, **sizes)
    return transformers.LlamaForCausalLM(config)


def new_optimizer(model):
    return torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4)


def train(model, optimizer, batches):
    losses = []
    for tokens in batches:
        loss = model(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return [loss.item() for loss in losses]


def shard(model, mesh):
    for weight in model.to("xla").parameters():
        if weight.dim() == 2:
            spmd.mark_sharding(weight, mesh, ("model", None))
    return model


def on_devices(batches, mesh):
    rows = spmd.ShardingSpec(mesh, ("data", None))
    return MpDeviceLoader(batches, torch_xla.device(), input_sharding=rows)


def state_of(model, optimizer):
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()}


def start(batches, folder):
    mesh = spmd.Mesh(range(4), (2, 2), ("data", "model"))
    model = shard(new_model(seed=0), mesh)
    optimizer = new_optimizer(model)
    losses = train(model, optimizer, on_devices(batches, mesh))
    dcp.save(state_of(model, optimizer), checkpoint_id=folder, planner=xc.SPMDSavePlanner())
    return losses


def resume(batches, folder):
    mesh = spmd.Mesh(range(4), (1, 4), ("data", "model"))
    model = shard(new_model(seed=1), mesh)
    optimizer = new_optimizer(model)
    xc.prime_optimizer(optimizer)  # It makes the state that the checkpoint is loaded into.
    state = state_of(model, optimizer)
    dcp.load(state, checkpoint_id=folder, planner=xc.SPMDLoadPlanner())
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return train(model, optimizer, on_devices(batches, mesh)), model


if __name__ == "__main__":
    torch_xla.runtime.use_spmd()
    starts = torch.randint(64, (12, 8, 1), generator=torch.Generator().manual_seed(0))
    batches = list((starts + torch.arange(16)) % 64)  # The model learns to count.
    with tempfile.TemporaryDirectory() as folder:
        first = start(batches[:6], folder)
        second, model = resume(batches[6:], folder)
    print(f"The loss went from {first[0]:.2f} to {second[-1]:.2f}.")

    on_cpu = new_model(seed=0)
    expected = train(on_cpu, new_optimizer(on_cpu), batches)
    torch.testing.assert_close(first + second, expected, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(model.cpu().state_dict(), on_cpu.state_dict(), rtol=1e-3, atol=1e-3)
    print("The losses and the weights are those of one CPU.")
