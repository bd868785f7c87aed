"""Under SPMD an op exchanges no more than on stock. runtime/test_modes.py runs this."""

import collections
import contextlib
import math
import os
import re
from pathlib import Path

import pytest
import torch
import torch_xla
from support import assert_same, data, error_of, evaluate, lines
from torch_xla.distributed import spmd

import torch_xla_status

CALLS = lines("""
both(lambda x: F.layer_norm(x, [8], T(8)), x), both(lambda x: F.group_norm(x, 2), x)
both(lambda x: F.batch_norm(x, None, None, training=True), x)
both(lambda x: F.max_pool2d(x, 3, 2, 1), x), both(lambda x: F.max_pool2d(x, 2), x)
both(lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2), x)
both(lambda x: F.avg_pool2d(x, 3, 2, 1), x), both(lambda x: F.adaptive_max_pool2d(x, 4), x)
both(lambda x: F.relu6(x).roll(1, 2).relu(), x), x.amax((0, 1)), x.amin(0), x.max(-1), x.argmax(1)
x.sort(stable=True), x.cummax(-1), (x > 0).cumsum(-1), x.long() // 3, x.count_nonzero()
both(lambda x: F.interpolate(x, scale_factor=2.0), x), x.bfloat16().sum(1), x.logsumexp(1)
""")


def sharded(tensor, dim=0):
    tensor = tensor.to("xla")
    spec = tuple(0 if each == dim else None for each in range(tensor.dim()))
    spmd.mark_sharding(tensor, spmd.Mesh(range(4), (4,)), spec)
    return tensor


def collectives(step, context=contextlib.nullcontext):
    """Runs `step`, and adds up the elements in each kind of collective, and lists their types."""
    folder = Path(re.search(r"--xla_dump_to=(\S+)", os.environ["XLA_FLAGS"])[1])
    before = set(folder.iterdir())
    with context():
        results = step()
        torch_xla.sync(wait=True)
    dumps = set(folder.glob("*after_optimizations.txt")) - before
    assert dumps
    pattern = r"= (\(.*?\)|\S+) (all-gather|all-reduce|all-to-all|collective-permute)\("
    found = re.findall(pattern, "".join(dump.read_text() for dump in dumps))
    elements, types = collections.Counter(), set()
    for shapes, kind in found:
        for dtype, sizes in re.findall(r"(\w+)\[(.*?)\]", shapes):
            elements[kind] += math.prod(map(int, re.findall(r"\d+", sizes)))
            types.add(dtype)
    return elements, types, results


@pytest.mark.parametrize("expression", CALLS)
def test_an_op_adds_no_collective(expression):
    x = data(8, 4, 8, 8) / 64

    def step():
        return evaluate(expression, "xla", x=sharded(x))

    ours, _, results = collectives(step)
    assert_same(results, evaluate(expression, "cpu", x=x.clone()), at_least=1e-3)
    if ours:
        assert ours.total() <= collectives(step, torch_xla_status.disabled)[0].total()


def test_checked_exchanges_only_32_bits():
    ids, table = torch.zeros(16, 8, dtype=torch.long), data(32, 8).to("xla")

    def step():
        return torch.index_select(table, 0, sharded(ids)[:, 3] + 0)

    kinds, types, _ = collectives(step, torch_xla_status.checked)
    assert (set(kinds), types) == ({"all-reduce"}, {"s32"})
    ids[9, 3], ids[13, 3] = -(2**40) - 5, 99
    message = str(error_of(collectives, step, torch_xla_status.checked))
    assert "range [0, 31], got -1099511627781, " in message


def test_the_nan_search_gathers_no_weights():
    search = torch_xla_status.checked(nans=True)
    kinds, _, _ = collectives(lambda: sharded(data(64, 128), 1).mul_(0.9), lambda: search)
    assert set(kinds) == {"all-reduce"}
