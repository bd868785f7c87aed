"""checked() in real training: other modes, several ranks, memory, modules and tasks."""

import asyncio
import gc
import weakref
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.stablehlo
from support import assert_same, data, error_of, here, python, run_script
from torch import nn
from torch_xla.debug import metrics

from debug.test_checked import broken
from torch_xla_status import StatusError, checked, disabled

XLAC = torch_xla._XLAC


def pick(index):
    return data(3).to("xla")[torch.tensor([index]).to("xla")]


BAD_PICK = (
    f"index(): expected the index of dimension 0 to be in range [-3, 2], got 3, at {here(-4)}."
)


def test_an_error_names_the_module_and_the_step():
    model = nn.Sequential(nn.Sequential(nn.Identity(), nn.Embedding(4, 2))).to("xla")
    optimizer = torch.optim.SGD(model.parameters())
    line = here(5)

    @checked()
    def train():
        for token in range(9):
            model(torch.tensor([token]).to("xla")).sum().backward()
            torch_xla.sync()
            optimizer.step()
            torch_xla.sync()

    assert str(error_of(train)) == (
        f"embedding(): expected every index to be in range [0, 3], got 4, at {line}, "
        "in module 0.1, in step 5."
    )


@pytest.mark.parametrize("nans", [False, True])
def test_a_step_compiles_once(nans):
    x = data(5, 7 + nans).to("xla")
    torch_xla.sync()
    metrics.clear_all()
    with checked(nans=nans):
        for _ in range(3):
            y = x[torch.tensor([1]).to("xla")].tan()
            torch_xla.sync()
    assert metrics.metric_data("CompileTime")[0] == 1 and y.shape == (1, 7 + nans)


@pytest.mark.parametrize("nans", [False, True])
def test_an_update_is_given_its_inputs_memory(nans):
    x = data(5, 11 + nans).to("xla")
    torch_xla.sync()
    metrics.clear_all()
    with checked(nans=nans):
        x += 1
        torch_xla.sync()
    assert metrics.metric_data("InputOutputAliasCount")[1] == 1


@pytest.mark.parametrize("nans", [False, True])
def test_what_the_program_drops_is_freed(nans):
    with checked(nans=nans):
        x = data(3).to("xla")
        y = x * 2
        inner = [weakref.ref(torch._from_functional_tensor(each)) for each in (x, y)]
        del x, y
        torch.empty(1 << 23, device="xla")  # At most 16 MiB of results are held.
        gc.collect()
        assert [each() for each in inner] == [None, None]


def test_a_graph_that_differs_only_in_a_computation_loses_nothing():
    xb = torch_xla.core.xla_builder
    x = data(3).to("xla")

    def step(dtype):
        computation = xb.create_computation("f", lambda p: p + p.cast(dtype), [xb.tensor_shape(x)])
        return x * 2, XLAC._xla_user_computation("xla::f", [x], computation)[0].float()

    with checked():
        bystander, result = step("f32")
        torch_xla.sync()
        bystander, result = step("f64")
        assert error_of(torch_xla.sync).op == "sync"
        del result
    assert_same(bystander, data(3) * 2)


def test_ops_that_have_run_before_are_restored_too():
    x = data(3).to("xla")
    with checked():
        for fails in (False, False, True):
            bystander = x.sin() * 2
            result = broken(x) if fails else None
            if not fails:
                torch_xla.sync()
        assert error_of(torch_xla.sync).op == "sync"
        del result
    assert_same(bystander, data(3).sin() * 2)


def test_one_graph_under_torch_xla_compile():
    step = torch_xla.compile(lambda x, i: x[i].relu(), full_graph=True, max_different_graphs=1)
    x = data(3).to("xla")
    with checked(nans=True):
        for index in range(3):
            assert_same(step(x, torch.tensor([index]).to("xla")), data(3)[[index]].relu())


def test_a_block_inside_a_full_graph_raises_at_its_sync():
    step = torch_xla.compile(lambda: checked()(pick)(3), full_graph=True)
    assert str(error_of(step)) == BAD_PICK


def test_export():
    class Picks(nn.Module):
        def forward(self, index):
            return F.one_hot(index, 4) // index

    with checked(nans=True):
        program = torch.export.export(Picks(), (torch.tensor([2]).to("xla"),))
        assert (
            "divide"
            in torch_xla.stablehlo.exported_program_to_stablehlo(
                torch.export.export(Picks(), (torch.tensor([0]),))
            ).get_stablehlo_text()
        )
    assert_same(program.module()(torch.tensor([1]).to("xla")), torch.tensor([[0, 1, 0, 0]]))


@pytest.mark.parametrize(
    ("environment", "body"),
    [
        ({"XLA_USE_32BIT_LONG": "1"}, "x.argmax().item()"),
        ({"XLA_EXPERIMENTAL": "masked_select"}, "x.masked_select(x > 0).sum().item()"),
        ({"XLA_DISABLE_FUNCTIONALIZATION": "1"}, "x.add_(1).exp().cpu()"),
        ({"CPU_NUM_DEVICES": "2"}, "y = torch.ones(2).to('xla:1')[torch.tensor([1])] + 1"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_other_modes(environment, body):
    output = run_script(
        f"""
        import torch, torch_xla, torch_xla_status
        from support import error_of
        x = torch.arange(3.0).to("xla")
        with torch_xla_status.checked(nans=True):
            {body}
            torch_xla.sync()
            bad = x.take(torch.tensor([7]).to("xla"))
            print(error_of(torch_xla.sync))
        """,
        **environment,
    )
    assert "take(): expected `index` to be in range [-3, 2], got 7, at <string>:8" in output


def test_a_region_of_manual_sharding():
    output = run_script(
        """
        import warnings, numpy, torch, torch_xla, torch_xla_status
        import torch_xla.distributed.spmd as xs
        torch_xla.runtime.use_spmd()
        xs.set_global_mesh(xs.Mesh(numpy.arange(4), (4,), ("d",)))
        x, index = torch.ones(8, 4).to("xla"), torch.zeros(8, 4, dtype=torch.long).to("xla")
        with warnings.catch_warnings(record=True) as caught, torch_xla_status.checked(nans=True):
            shards = [xs.enable_manual_sharding(t, ("d", None)).global_tensor for t in (x, index)]
            picked = shards[0].gather(1, shards[1])
            whole = xs.disable_manual_sharding(picked, ("d", None), x.shape).global_tensor * 2
            del shards, picked
            torch_xla.sync()
        print(whole.cpu().sum().item(), *(each.message for each in caught))
        """,
        CPU_NUM_DEVICES="4",
    )
    assert output == "64.0 checked() does not see the ops in a region of manual sharding.\n"


def all_reduced(tensor):
    XLAC._xla_all_reduce_inplace("sum", [tensor], 1.0, [], False)
    return tensor


def test_a_sync_that_raises_still_ends_the_step():
    closures = []
    with checked():
        first = all_reduced(pick(3))
        xm.add_step_closure(closures.append, ["ran"])
        assert str(error_of(torch_xla.sync)) == BAD_PICK
    second = all_reduced(first + 1)
    assert (XLAC._get_xla_tensors_text([second]).count("replica_sum("), closures) == (1, ["ran"])
    torch_xla.sync()


def test_checks_behind_a_collective_wait_for_the_sync():
    x, index = data(3).to("xla"), torch.tensor([3]).to("xla")
    with checked():
        x.take(all_reduced(index))
        line = here(-1)
        assert_same(x + 1, data(3) + 1)
    assert str(error_of(torch_xla.sync)) == (
        f"take(): expected `index` to be in range [-3, 2], got 3, at {line}."
    )


def test_the_recipe_for_skipping_a_batch_keeps_ranks_in_step():
    example = Path(__file__).parents[2] / "examples" / "skip_bad_batches.py"
    result = python(example, CPU_NUM_DEVICES="2")
    assert result.returncode == 0, result.stderr
    skipped, *weights = sorted(result.stdout.splitlines(), reverse=True)
    assert skipped == "rank 1 skips step 2"
    assert len(weights) == 2 and len({line.split()[-1] for line in weights}) == 1
    assert "[rank 1] StatusError: cross_entropy(): expected `target`" in result.stderr


def test_a_decorated_generator():
    @checked()
    def picks():
        for index in range(4):
            yield pick(index).item()

    assert str(error_of(list, picks())) == BAD_PICK


def test_interleaved_generators_keep_their_own_errors():
    def picks(index):
        with checked():
            yield pick(index)

    bad, good = picks(3), picks(0)
    next(bad), next(good)
    assert list(good) == []
    assert str(error_of(list, bad)) == BAD_PICK
    assert pick(3).cpu().shape == (1,)


def test_interleaved_tasks_keep_their_own_errors():
    @checked()
    async def task(index, turns):
        result = pick(index)
        for _ in range(turns):
            await asyncio.sleep(0)
        return result.item()

    async def both():
        return await asyncio.gather(task(3, 2), task(0, 1), return_exceptions=True)

    bad, good = asyncio.run(both())
    assert (isinstance(bad, StatusError), str(bad), good) == (True, BAD_PICK, data(3)[0])


def test_it_checks_under_disabled_too():
    with disabled():
        assert str(error_of(checked()(pick), 3)) == BAD_PICK
        assert pick(3).cpu().shape == (1,)
