"""A check that fails leaves the weights as they were before the step."""

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import data, error_of, run_script
from torch import nn
from torch_xla.debug import metrics

from torch_xla_status import checked


def trained(batches, end, nans=False):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).to("xla").double()
    optimizer = torch.optim.Adam(model.parameters(), 0.1, eps=0.1)

    @checked(nans=nans)
    def step(label, scale):
        optimizer.zero_grad()
        x = (data(3, 4).double() * scale).to("xla")
        loss = F.cross_entropy(model(x), torch.tensor([0, 1, label]).to("xla"))
        loss.backward()
        optimizer.step()
        end(loss)

    for batch in batches:
        step(*batch) if batch == GOOD else error_of(step, *batch)
    return [each.cpu() for each in model.state_dict().values()]


GOOD = (2, 1.0)
ENDS = [lambda loss: torch_xla.sync(), torch.Tensor.item, lambda loss: None]


@pytest.mark.parametrize("end", ENDS, ids=["sync", "read", "end of the block"])
@pytest.mark.parametrize(("bad", "nans"), [((-2, 1.0), False), ((2, torch.nan), True)])
def test_bad_steps_are_skipped(bad, nans, end):
    expected = trained([GOOD] * 2, end, nans)
    torch.testing.assert_close(
        trained([bad, GOOD, bad, GOOD], end, nans), expected, rtol=0, atol=1e-6
    )


def test_the_weights_are_still_updated_in_their_own_memory():
    weight = nn.Parameter(data(5, 13).to("xla"))
    optimizer = torch.optim.SGD([weight], 0.1)
    torch_xla.sync()
    metrics.clear_all()
    with checked():
        F.cross_entropy(weight, torch.arange(5).to("xla")).backward()
        optimizer.step()
        torch_xla.sync()
    assert metrics.metric_data("InputOutputAliasCount")[1] == 1


def test_a_step_with_a_collective_is_kept():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        from support import error_of
        weight = torch.nn.Parameter(torch.zeros(2, 2).to("xla"))
        with torch_xla_status.checked():
            torch.nn.functional.cross_entropy(weight, torch.tensor([0, -2]).to("xla")).backward()
            xm.all_reduce("sum", [weight.grad])
            torch.optim.SGD([weight], 1).step()
            error_of(torch_xla.sync)
        print(weight.any().item())
        """,
        XLA_ALWAYS_ALLREDUCE="1",
    )
    assert output == "True\n"
