"""Graphs that stock's hash cannot tell apart, in every way of running one."""

import concurrent.futures
import gc
import io
import itertools
import random

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
from support import assert_same, data, evaluate, lines, python, run_script
from torch import nn
from torch_xla.debug import metrics

from torch_xla_status import checked, disabled
from torch_xla_status._execution import graphs, hash_collisions
from torch_xla_status._xla import runtime, tensor_info

XLAC = torch_xla._XLAC
# A size of its own gives each test graphs that nothing has compiled.
SIZES = itertools.count(301)


def synced(result):
    torch_xla.sync()
    return result


def saved(result):
    xm.save(result, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def in_a_closure(result):
    seen = []
    xm.add_step_closure(seen.append, [result])
    return synced(seen)[0]


def updated(function, x, y):
    total = synced(torch.zeros_like(x))
    return synced(total.add_(function(x, y)))


def under_checked(function, x, y):
    with checked():
        return synced(function(x, y))


def used_in_eager_mode(function, x, y):
    result = function(x, y)
    with torch_xla.experimental.eager_mode_context(True):
        return result * 1.0


WAYS = {
    "cpu": lambda f, x, y: f(x, y).cpu(),
    "item": lambda f, x, y: f(x, y)[0].item() - f(x.cpu(), y.cpu())[0] + f(x.cpu(), y.cpu()),
    "copy_": lambda f, x, y: torch.empty(x.shape).copy_(f(x, y)),
    "sync": lambda f, x, y: synced(f(x, y)),
    "update": updated,
    "save": lambda f, x, y: saved(f(x, y)),
    "closure": lambda f, x, y: in_a_closure(f(x, y)),
    "checked": under_checked,
    "eager": used_in_eager_mode,
    "torch_xla.compile": lambda f, x, y: torch_xla.compile(f, full_graph=True)(x, y),
    "torch.compile": lambda f, x, y: torch.compile(f, backend="openxla")(x, y),
}


@pytest.fixture(autouse=True)
def nothing_pending():
    gc.collect()
    torch_xla.sync()


def pair():
    values = torch.rand(2, next(SIZES), generator=torch.Generator().manual_seed(0))
    return values[0] + 1, values[1] + 3


def on_xla(tensors):
    return [tensor.to("xla") for tensor in tensors]


def first(x, y):
    return x / torch.hypot(x, y)


def second(x, y):
    return y / torch.hypot(x, y)


def compiles():
    return runtime.graph_counts()[0]


@pytest.mark.parametrize("way", WAYS)
def test_a_collision_that_comes_late(way):
    operands = pair()
    x, y = on_xla(operands)
    for function in [first] * 5 + [second, first, second]:
        torch.testing.assert_close(WAYS[way](function, x, y).cpu(), function(*operands))


def test_stock_takes_them_for_one():
    x, y = on_xla(pair())
    with disabled():
        assert torch.equal((x / (x + y)).cpu(), (y / (x + y)).cpu())


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs(seed):
    """They have so few kinds of op that many share a hash."""

    def results(device):
        draw, seen = random.Random(seed), []
        inputs = [(data(2 + seed) * scale + scale).to(device) for scale in (1, 8, 64)]
        for _ in range(100):
            values = list(inputs)
            for _ in range(draw.choice([2, 3])):
                a, b = draw.choices(values, k=2)
                values.append(a.clone() if draw.random() < 0.25 else a - b)
            kept = [value for value in values[3:-1] if draw.random() < 0.4] + values[-1:]
            del values, a, b
            if draw.random() < 0.6:
                torch_xla.sync()
            seen += [value.cpu() for value in kept]
        return torch.stack(seen)

    assert torch.equal(results("xla"), results("cpu"))


@pytest.mark.parametrize(
    "expression",
    lines("""
    grad(lambda x: torch.einsum("ij,jk->ik", x, x), T(2, 2))
    grad(lambda x: F.max_pool3d(x, 2), T(1, 1, 2, 2, 2)), F.max_pool2d(T(1, 2, 2), 2, 1, 0, 1, True)
    (T(2) * 2).detach(), (T(2) * 2).data, T(2, 2).unbind(), T(3).sort(), T(3).median() + 1
    torch.ops.xla.max_pool2d_forward(T(1, 1, 2, 2), [2, 2], [2, 2], [0, 0], [1, 1], False)
    torch.ops.aten.alias(T(2) + 1), T(2).copy_(T(2) + 1), torch.tensor(1, device=device)
    """),
)
def test_every_pending_tensor_is_known(expression):
    kept = evaluate(expression, "xla"), xm.all_reduce("sum", data(2).to("xla"))
    known = tensor_info.pending_among(graphs.roots_of_a_sync(torch_xla.device()))
    assert kept and len(known) == sum(XLAC._check_device_tensor_need_materialization("xla:0"))


def test_a_tensor_that_is_dropped_goes_at_once():
    def alive():
        return metrics.counter_value("CreateXlaTensor") - metrics.counter_value("DestroyXlaTensor")

    metrics.clear_counters()
    (data(2).to("xla") + 1).cpu()
    before = alive()
    (data(2).to("xla") + 1).exp()
    assert alive() == before


def test_a_sync_counts_no_tensor_of_ours():
    x, y = on_xla(pair())
    metrics.clear_counters()
    synced(x + y)
    assert [metrics.counter_value(f"{each}XlaTensor") for each in ("Create", "Destroy")] == [1, 1]


def test_each_wiring_compiles_once():
    x, y = on_xla(pair())
    before = compiles()
    for function in [first, second] * 5:
        function(x, y).cpu()
    assert compiles() == before + 2


def test_a_collision_donates_its_buffer():
    x, y = on_xla(pair())
    total = synced(torch.zeros_like(x))
    synced(total.add_(first(x, y)))
    metrics.clear_all()
    synced(total.add_(second(x, y)))
    assert (compiles(), metrics.metric_data("InputOutputAliasCount")[1]) == (1, 1)


def test_a_loop_runs_stocks_programs():
    """After an update, a weight's transpose is made twice, which stock's program serves too."""

    def train():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(9, 301), nn.Linear(301, 9)).to("xla")
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)
        for step in range(1, 7):
            F.silu(model(torch.ones(2, 4).long().to("xla"))).mean().backward()
            if step % 2 == 0:
                optimizer.step()
                optimizer.zero_grad()
            torch_xla.sync()

    with disabled():
        train()
    before = compiles()
    train()
    assert compiles() == before


def test_a_full_table_marks_what_is_new(monkeypatch):
    monkeypatch.setattr(hash_collisions, "_MOST_KEYS", size := len(hash_collisions._first_digests))
    operands = pair()
    for function in (first, second):
        assert_same(function(*on_xla(operands)), function(*operands))
    assert len(hash_collisions._first_digests) == size


def test_repeated_operands_in_eager_mode(eager):
    def results(x, y):
        functions = torch.addcmul, torch.lerp, lambda *order: torch.cat(order)
        orders = list(itertools.product((x, y), repeat=3))
        return [function(*order) for function in functions for order in orders]

    operands = pair()
    assert_same(results(*on_xla(operands)), results(*operands))


def test_a_thread_that_reads_while_another_syncs():
    operands = pair()
    x, y = on_xla(operands)
    kept = synced(first(x, y))

    def look():
        for _ in range(300):
            assert not graphs.graph_of([kept]).communicates()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        looking, before = pool.submit(look), compiles()
        while not looking.done():
            torch_xla.sync()
    assert looking.result() is None and compiles() == before


ONE_OF_A_PAIR = """
    import sys, torch, torch_xla, torch_xla_status
    x, y = torch.tensor([1.0]).to("xla"), torch.tensor([3.0]).to("xla")
    result = [x, y][{side}] / (x + y)
    torch_xla.sync()
    print(result.item(), torch_xla_status._xla.runtime.graph_counts())
"""


def test_a_persistent_cache_that_processes_share(tmp_path):
    outputs = [
        run_script(ONE_OF_A_PAIR.format(side=side), XLA_PERSISTENT_CACHE_PATH=str(tmp_path))
        for side in (0, 1)
    ]
    assert outputs == ["0.25 (1, 0)\n", "0.75 (1, 0)\n"]
    assert len(list(tmp_path.iterdir())) == 2


REPLICAS = """
import threading, torch, torch_xla, torch_xla.core.xla_model as xm, torch_xla_status
after_the_syncs = threading.Barrier(2, timeout=300)
def main(rank):
    x, y = torch.tensor([1.0]).to(torch_xla.device()), torch.tensor([3.0]).to(torch_xla.device())
    for turn in range(4):
        total = xm.all_reduce("sum", [x, y][turn % 2] / (x + y))
        torch_xla.sync()
        assert total.item() == [0.5, 1.5][turn % 2]
        side = (rank + turn) % 2
        own = [x, y][side] * (x + y)
        torch_xla.sync()
        assert own.item() == [4.0, 12.0][side]
    after_the_syncs.wait()  # A sync takes away the tensors that other threads have on its device.
    other = f"xla:{1 - rank}"
    assert [(each - x * y).to(other).item() for each in (x, y)] == [-2.0, 0.0]
if __name__ == "__main__":
    torch_xla.launch(main)
"""


@pytest.mark.slow
def test_replica_threads(tmp_path):
    (tmp_path / "replicas.py").write_text(REPLICAS)
    result = python(tmp_path / "replicas.py", CPU_NUM_DEVICES="2")
    assert result.returncode == 0, result.stderr
