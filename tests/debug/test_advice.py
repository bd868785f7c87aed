"""Each piece of explain()'s advice is printed for a loop, and following it ends the finding."""

import itertools

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
import transformers
from support import data
from torch import nn
from torch_xla.distributed.parallel_loader import MpDeviceLoader

from torch_xla_status import explain
from torch_xla_status._debug.explaining.advice import CURES

_widths = itertools.count(701)  # Each loop has graphs of its own.


def steps(count=5):
    for step in range(count):
        yield step
        torch_xla.sync()


def shape(x, is_cured):
    for step in steps():
        batch = data(len(x) + step)
        _ = (F.pad(batch, (0, 9 - step)) if is_cured else batch).to("xla").sin()


def size(x, is_cured):
    positions = torch.arange(len(x)).to("xla")
    for step in steps():
        _ = (x.where(positions < step + 2, 0) if is_cured else x[: step + 2]).sum()


def number(x, is_cured):
    rows = x.expand(2, -1)
    diagonals = (torch.arange(len(x)) - torch.arange(2)[:, None]).to("xla")
    for step in steps():
        _ = (
            rows.where(diagonals <= torch.tensor([step]).to("xla"), 0)
            if is_cured
            else rows.tril(step)
        )


def ops(x, is_cured):
    for step in steps():
        if is_cured:
            _ = torch.where(torch.tensor([step == 3]).to("xla"), x.sin(), x.cos())
        else:
            _ = x.sin() if step == 3 else x.cos()


def inputs(x, is_cured):
    kept = []
    for step in steps():
        y = x.sin()
        kept += [y] * (is_cured or step == 3)
        y = y.cos()


def fallback(x, is_cured):
    for _step in steps():
        _ = (x.where(x > 0, 0) if is_cured else x[x > 0]).sum()


def read(x, is_cured):
    for _step in steps():
        xm.add_step_closure(torch.Tensor.item, [x.sum()]) if is_cured else x.sum().item()


def no_sync(x, is_cured):
    optimizer = torch.optim.SGD([x.requires_grad_()], 0.1)
    for _ in steps() if is_cured else range(5):
        optimizer.zero_grad()
        x.sin().sum().backward()
        optimizer.step()


def upload(x, is_cured):
    tables = [torch.ones(1 << 22)] * 4
    for table in MpDeviceLoader(tables, torch_xla.device()) if is_cured else tables:
        _ = table.to("xla").sum()
        torch_xla.sync()


LOOPS = {
    each.__name__.replace("_", " "): each
    for each in (shape, size, number, ops, inputs, fallback, read, no_sync, upload)
}


def test_each_piece_has_a_test():
    assert set(CURES) - set(LOOPS) == {"evaluation", "generate"}  # See libraries/test_decode.py.


@pytest.mark.parametrize("cause", LOOPS)
def test_following_the_advice(cause):
    reports = []
    for is_cured in False, True:
        x = data(next(_widths)).to("xla")
        torch_xla.sync()
        with explain() as report:
            LOOPS[cause](x, is_cured)
        reports.append(report)
    assert CURES[cause] in str(reports[0]).splitlines()
    assert reports[1].findings == []


class Regression(nn.Linear):
    def forward(self, x, labels):
        logits = super().forward(x)
        return {"loss": (logits - labels).square().mean(), "logits": logits}


@pytest.mark.parametrize("accumulation", [None, 1])
def test_an_evaluation(tmp_path, accumulation):
    width = next(_widths)
    rows = [{"x": data(4) + row, "labels": data(width)} for row in range(80)]
    arguments = transformers.TrainingArguments(
        tmp_path, per_device_eval_batch_size=2, eval_accumulation_steps=accumulation, report_to=[]
    )
    trainer = transformers.Trainer(
        Regression(4, width), arguments, compute_metrics=lambda result: {"rows": len(result[0])}
    )
    with explain() as report:
        assert trainer.evaluate(rows)["eval_rows"] == 80
    assert report._compiles <= 12
    assert (CURES["evaluation"] in str(report)) == (accumulation is None)
    assert any(each.op == "cat" for each in report.findings) == (accumulation is None)
