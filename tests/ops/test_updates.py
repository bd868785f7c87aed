"""In-place arithmetic that skips functionalization's run on meta tensors."""

import pytest
import torch
import torch_xla
from support import assert_same, data, lines
from torch_xla.debug import metrics

import torch_xla_status

UPDATES = lines("""
x.add_(y, alpha=-0.5).sub_(3).mul_(0.9).div_(y.abs() + 1)
x.lerp_(y, 0.1).addcmul_(y, y, value=2).addcdiv_(y, y.abs() + 1, value=-0.5)
x[1].add_(y[0]), x.t().mul_(y.t()), x.view(-1)[2:].div_(2)
(lambda row: (x.add_(y), row.mul_(2)))(x[0])
x.add_(y[0]), x.mul_(y.double()), x.add_(torch.tensor(2))
""")


def updated(update, device):
    names = {"torch": torch, "x": data(2, 3).to(device), "y": (data(2, 3) / 3).to(device)}
    eval(update, names)
    return names["x"]


@pytest.mark.parametrize("update", UPDATES)
def test_an_update_builds_stocks_graph(update):
    with torch_xla_status.disabled():
        stock = torch_xla._XLAC._get_graph_hash([updated(update, "xla")])
    assert torch_xla._XLAC._get_graph_hash([updated(update, "xla")]) == stock
    assert_same(updated(update, "xla"), updated(update, "cpu"))


def test_an_update_reuses_its_memory():
    x = data(4).to("xla")
    torch_xla.sync()
    metrics.clear_all()
    x.mul_(2.5).add_(1.5)
    torch_xla.sync()
    assert metrics.metric_data("InputOutputAliasCount")[1] == 1


def test_a_result_that_does_not_fit_is_refused_as_on_stock():
    with torch_xla_status.disabled(), pytest.raises(RuntimeError) as stock:
        updated("x[0].add_(y)", "xla")
    with pytest.raises(RuntimeError) as ours:
        updated("x[0].add_(y)", "xla")
    assert str(ours.value) == str(stock.value)
