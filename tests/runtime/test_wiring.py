"""Graphs that stock's hash cannot tell apart, read one after the other."""

import itertools

import pytest
import torch
from support import assert_same

from torch_xla_status._xla import xlac

# A size of its own gives each test graphs that nothing has compiled.
SIZES = itertools.count(301)
READS = {
    "cpu": lambda tensor: tensor.cpu(),
    "item": lambda tensor: torch.tensor(tensor[0].item()),
    "copy_": lambda tensor: torch.empty(tensor.shape).copy_(tensor),
    "fallback": lambda tensor: tensor.median().cpu(),
}


def pair():
    values = torch.rand(2, next(SIZES), generator=torch.Generator().manual_seed(0))
    return values[0] + 1, values[1] + 3


def assert_like_cpu(program):
    operands = pair()
    actual = program(*(operand.to("xla") for operand in operands))
    for ours, expected in zip(actual, program(*operands), strict=True):
        assert_same(ours.to("xla"), expected)


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("combine", [torch.add, torch.hypot, torch.fmax])
def test_each_operand_over_what_both_make(combine, read):
    assert_like_cpu(lambda x, y: [READS[read](each / combine(x, y)) for each in (x, y)])


def test_operands_that_are_pending():
    def program(*inputs):
        waves = [each.sin() for each in inputs]
        total = torch.logaddexp(*waves)
        return [(wave - total).cpu() for wave in waves]

    assert_like_cpu(program)


def test_gradients_that_are_read_in_turn():
    def program(x, y):
        leaves = x.requires_grad_(), y.requires_grad_()
        return [grad.cpu() for grad in torch.autograd.grad(torch.hypot(x, y).sum(), leaves)]

    assert_like_cpu(program)


def test_a_shared_hash_is_never_trusted():
    assert_like_cpu(lambda x, y: [(each / (x + y)).cpu() for each in [x, y, *[x] * 200, y]])


def test_each_wiring_compiles_once():
    x, y = (operand.to("xla") for operand in pair())
    before = xlac.graph_counts()[0]
    for each in [x, y] * 5:
        (each / (x + y)).cpu()
    assert xlac.graph_counts()[0] == before + 2


def test_a_graph_that_repeats_is_no_longer_printed(monkeypatch):
    x, y = (operand.to("xla") for operand in pair())
    for _ in range(200):
        (x / (x + y)).cpu()
    monkeypatch.setattr(xlac, "ir_text", lambda _: pytest.fail("The graph was printed."))
    assert_same(x / (x + y), x.cpu() / (x.cpu() + y.cpu()))
