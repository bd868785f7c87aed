import itertools
import signal
import sys

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
from support import python
from torch import nn
from torch_xla.debug import metrics

from torch_xla_status import checked, disabled, explain

_widths = itertools.count(301)


@pytest.fixture
def width():
    """A size of the test's own, so that none of its graphs is compiled already."""
    torch_xla.sync()
    return next(_widths)


def line(offset):
    return sys._getframe(1).f_lineno + offset


def found(report):
    assert all(each.file == __file__ for each in report.findings)
    return sorted((f.kind, f.line, f.module, f.count, f.detail) for f in report.findings)


def network(width):
    return nn.Sequential(nn.Embedding(9, width), nn.Linear(width, 9), nn.Dropout()).to("xla")


@pytest.mark.parametrize("make", [torch.optim.AdamW, lambda p: torch.optim.SGD(p, 0.1, 0.9)])
@pytest.mark.parametrize("microbatches", [1, 3])
def test_a_steady_loop_is_all_clear(width, make, microbatches):
    with explain() as report:
        model, tokens = network(width), torch.ones(2, 4).long().to("xla")
        optimizer = make(model.parameters())
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.97)
        for step in range(1, 5 * microbatches + 1):
            loss = model(tokens).square().mean()
            loss.backward()
            if step % microbatches == 0:
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
            xm.add_step_closure(torch.Tensor.item, (loss,))
            torch_xla.sync()
            loss.item()
        with torch.no_grad():
            loss = model.eval()(tokens[:1]).sum()
            torch_xla.sync()
    graphs = f"Ran {5 * microbatches + 1} graphs, and compiled {report._compiles}"
    assert str(report) == f"{graphs}: no recompile, no CPU fallback and no read in mid-step."
    assert report._compiles >= 3


def test_a_growing_sequence(width):
    model = network(width)
    optimizer = torch.optim.Adam(model.parameters())
    with explain() as report:
        for length in (3, 4, 5, 5, 4, 6):
            tokens = torch.ones(2, length).long().to("xla")
            optimizer.zero_grad()
            model(tokens).sum().backward()
            optimizer.step()
            torch_xla.sync()
    detail = "an input of to() went from int64[2, 3] to int64[2, 4]"
    assert found(report) == [("recompile", line(-6), "", 3, detail)]
    assert str(report).endswith("pad to a few fixed sizes, and drop a short last batch.")


def test_a_shape_that_changes_inside_a_module(width):
    model, batches = network(width), [torch.ones(n).long().to("xla") for n in (2, 3)]
    with explain() as report:
        for batch in batches:
            _ = model(batch)
            torch_xla.sync()
    detail = "an input of embedding() went from int64[2] to int64[3]"
    assert found(report) == [("recompile", line(-3), "0", 1, detail)]


def test_a_slice_that_grows(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for end in (2, 3, 4):
            _ = x[:end].sum()
            torch_xla.sync()
    detail = "`end` of slice_copy() went from 2 to 3"
    assert found(report) == [("recompile", line(-3), "", 2, detail)]


def test_only_the_number_that_is_part_of_the_graph_is_blamed(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for diagonal in (2, 3, 4):
            y = x * (diagonal + 7)
            _ = y[None].tril(diagonal)
            torch_xla.sync()
    detail = "`diagonal` of tril() went from 2 to 3"
    assert found(report) == [("recompile", line(-3), "", 2, detail)]


def test_a_number_that_meets_another(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for scale in (2.5, 3.5, 4.5):
            y = x * scale
            _ = y + 4.5
            torch_xla.sync()
    detail = "`other` of mul() went from 3.5 to 4.5, and another op uses 4.5 too"
    assert found(report) == [("recompile", line(-4), "", 1, detail)]


def test_a_branch(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for step in range(5):
            _ = x.sin() if step == 3 else x.cos()
            torch_xla.sync()
    assert found(report) == [("recompile", line(-2), "", 1, "the calls of sin() went from 0 to 1")]


def test_a_result_that_is_kept_at_one_step(width):
    x, kept = torch.ones(width).to("xla"), []
    with explain() as report:
        for step in range(4):
            y = x.sin()
            kept += [y] * (step == 3)
            y = y.cos()
            torch_xla.sync()
    detail = "the same ops ran with other inputs or results"
    assert found(report) == [("recompile", line(-2), "", 1, detail)]


def test_reads(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for _ in range(3):
            x.sum().item()
            if x.max() > 0:
                (x * 2).tolist()
            x.cpu()
            torch_xla.sync()
    assert found(report) == [
        ("read", line(-6), "", 3, "read a number before a sync: `x.sum().item()`"),
        ("read", line(-6), "", 3, "read a number before a sync: `if x.max() > 0:`"),
        ("read", line(-6), "", 3, "read a tensor before a sync: `(x * 2).tolist()`"),
    ]


def test_a_change_before_a_read_is_blamed_for_the_graph_after_it(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for end in (2, 3, 4):
            y = x[:end]
            x.sum().item()
            _ = y.sin()
            torch_xla.sync()
    detail = "`end` of slice_copy() went from 2 to 3"
    assert found(report)[1] == ("recompile", line(-5), "", 2, detail)


class Median(nn.Module):
    def forward(self, x):
        return x - x.median()


def test_a_fallback_in_several_layers(width):
    model, x = nn.Sequential(Median(), Median()), torch.ones(width).to("xla")
    with explain() as report:
        for _ in range(3):
            model(x)
            torch_xla.sync()
    at = Median.forward.__code__.co_firstlineno + 1
    assert found(report) == [("fallback", at, "*", 6, "median() ran on the CPU")]


def test_a_backward_fallback_has_the_line_of_its_forward_on_stock_too(width):
    x = torch.ones(2, width).to("xla").requires_grad_()
    with disabled(), explain() as report:
        for _ in range(3):
            y = F.glu(x, 0)
            y.sum().backward()
            x.grad = None
            torch_xla.sync()
    assert found(report) == [("fallback", line(-4), "", 3, "glu_backward() ran on the CPU")]


def test_the_table_is_worst_first(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        x.median()
        x.sum().item()
    first, second = report._findings.values()
    first.seconds, second.seconds = 1, 2
    assert str(report).splitlines()[:4] == [
        "Ran 1 graph, and compiled 1. What slowed the run, worst first:",
        "  what      times  seconds  where                why",
        f"  read      1      2.000    test_explain.py:{second.line}  {second.detail}",
        f"  fallback  1      1.000    test_explain.py:{first.line}  median() ran on the CPU",
    ]
    assert len(str(report).splitlines()) == 6


def test_it_changes_no_graph_and_no_random_number(width):
    def run():
        torch_xla.manual_seed(3)
        x = torch.ones(width).to("xla")
        for rate in (0.1, 0.2, 0.3):
            x = (F.dropout(x, rate) + 1) ** rate
            x.sum().item()
            torch_xla.sync()
        return x.cpu()

    with explain():
        explained = run()
    metrics.clear_counters()
    assert torch.equal(run(), explained)
    assert metrics.counter_value("UncachedCompile") is None


def test_the_reads_of_checked_are_not_the_programs(width):
    x, index = torch.ones(width).to("xla"), torch.tensor([1]).to("xla")
    with explain() as outer:
        for _ in range(4):
            with explain() as inner, checked(nans=True):
                _ = x[index]
                torch_xla.sync()
        x.sum().item()
    assert (inner.findings, [each.line for each in outer.findings]) == ([], [line(-1)])


def test_eager_mode_is_said_to_be_unexplained(width, eager):
    x = torch.ones(width).to("xla")
    with explain() as report:
        x.sin()
    assert str(report).splitlines()[1] == "Eager mode compiled 1 more, which are not explained."


def test_the_command_reports_on_a_script_that_fails(tmp_path):
    script = tmp_path / "train.py"
    script.write_text("import torch\ntorch.ones(3).to('xla').median()\nraise SystemExit(3)")
    result = python("-m", "torch_xla_status", "run", "--explain", script)
    assert result.returncode == 3
    assert "train.py:2  median() ran on the CPU\n" in result.stderr


def test_the_command_reports_at_sigterm_and_dies_of_it(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import signal, torch\ntorch.ones(3).to('xla').median()\n"
        "signal.raise_signal(signal.SIGTERM)"
    )
    result = python("-m", "torch_xla_status", "run", "--explain", script)
    assert result.returncode == -signal.SIGTERM
    assert "train.py:2  median() ran on the CPU\n" in result.stderr


@pytest.mark.parametrize(("device", "is_said"), [("cpu", True), ("xla", False)])
def test_the_command_says_if_the_device_was_not_used(tmp_path, device, is_said):
    script = tmp_path / "train.py"
    script.write_text(f"import torch\ntorch.ones(3).to('{device}')")
    result = python("-m", "torch_xla_status", "run", script)
    message = (
        f"torch_xla_status: {script} put no tensor on the xla device. Name it, as in "
        '`model.to("xla")`: `torch.accelerator` and `torch.cuda` do not find it.\n'
    )
    assert (result.returncode, message in result.stderr) == (0, is_said)


def test_a_number_that_becomes_an_operand_is_not_a_finding(width):
    x = torch.ones(width).to("xla")
    with explain() as report:
        for start in range(6):
            _ = x[start : start + 3].sum()
            torch_xla.sync()
    assert report.findings == []
