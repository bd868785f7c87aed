"""Data-parallel training in which one rank skips a bad batch, and all stay in step."""

import sys

import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm

from torch_xla_status import StatusError, checked


@checked()
def train(rank: int) -> None:
    model = torch.nn.Linear(4, 3).to("xla")
    xm.broadcast_master_param(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(1, 5):
        features, labels = torch.randn(8, 4), torch.randint(3, (8,))
        if (rank, step) == (1, 2):
            labels[0] = 7
        optimizer.zero_grad()
        F.cross_entropy(model(features.to("xla")), labels.to("xla")).backward()
        is_bad = False
        try:
            torch_xla.sync()  # It raises before the optimizer has seen the batch.
        except StatusError:
            sys.stdout.write(f"rank {rank} skips step {step}\n")
            is_bad = True
        # As data, the flag leaves every rank with the same graph.
        flag = torch.tensor([is_bad]).to("xla")[0]
        for parameter in model.parameters():
            parameter.grad.masked_fill_(flag, 0)
        # Never `continue`: the other ranks are about to wait for this one's gradients.
        xm.optimizer_step(optimizer, barrier=True)
    sys.stdout.write(f"rank {rank} ends with weights that sum to {model.weight.sum().item():.6f}\n")


if __name__ == "__main__":
    torch_xla.launch(train)
