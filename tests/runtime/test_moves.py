"""A move to or from xla keeps each Parameter, as one between CPU and CUDA does."""

import copy
import weakref

import pytest
import torch
import torch_xla
from support import assert_same, data, error_of, run_script
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch_xla.distributed.fsdp import XlaFullyShardedDataParallel as FSDP

import torch_xla_status


def tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Sequential(nn.Linear(3, 5)))
    model[1][0].weight = model[0].weight
    return model


@pytest.mark.parametrize(
    "move",
    [
        lambda model: model.to("xla"),
        lambda model: model.to(device=torch_xla.device(), dtype=torch.bfloat16),
        lambda model: model.to(torch.zeros(1).to("xla")),
        lambda model: model.to_empty(device="xla"),
    ],
)
def test_each_parameter_stays_the_same_object(move):
    model = tied()
    model[0].weight.is_table = True
    before = list(model.parameters())
    assert all(each.is_xla for each in move(model).parameters())
    assert list(map(id, model.parameters())) == list(map(id, before))
    assert model[0].weight is model[1][0].weight and model[0].weight.is_table
    assert list(map(id, model.cpu().parameters())) == list(map(id, before))
    assert all(each.is_cpu for each in before)


def test_a_move_leaves_nothing_in_the_way_of_a_swap():
    model = tied().to("xla")
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        assert model.half().cpu()[1][0].weight.dtype == torch.float16
        assert all(each.is_xla for each in model.to("xla").parameters())
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    assert model[0].weight is model[1][0].weight


def test_on_stock_shared_weights_come_apart():
    with torch_xla_status.disabled():
        model = tied().to("xla")
    assert model[0].weight is not model[1][0].weight


def test_an_earlier_optimizer_gradient_and_hooks_go_on_working():
    def train(device):
        torch.manual_seed(0)
        model, seen = nn.Linear(2, 2), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        model.weight.register_hook(lambda gradient: gradient * 2)
        model.bias.register_post_accumulate_grad_hook(lambda bias: seen.append(bias is model.bias))
        model(data(3, 2)).sum().backward()
        model.to(device)(data(3, 2).to(device)).sum().backward()
        optimizer.step()
        assert seen == [True, True]
        return list(model.parameters())

    assert_same(train("xla"), train("cpu"))


def test_each_old_parameter_goes_before_the_next_is_moved():
    model, alive = nn.Sequential(*(nn.Linear(2, 2, bias=False) for _ in range(3))), []
    storages = [StorageWeakRef(each.untyped_storage()) for each in model.parameters()]

    class Probe(nn.Module):
        def _apply(self, *args):
            alive.extend(not each.expired() for each in storages)

    model.insert(2, Probe()).to("xla")
    assert alive == [False, False, True]


def test_a_parameter_with_a_weak_reference_or_a_live_graph_moves():
    model = nn.Linear(2, 2)
    reference, earlier = weakref.ref(model.weight), model(data(1, 2))
    model.to("xla")(data(1, 2).to("xla")).sum().backward()
    assert reference() is model.weight and earlier.is_cpu
    assert_same(model.weight.grad, data(1, 2).expand(2, 2))


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.jit.script(nn.Linear(3, 3)),
        lambda: nn.LSTM(3, 3, 2),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)),
        lambda: nn.BatchNorm1d(2),
    ],
)
def test_a_module_that_holds_its_parameters_in_its_own_way(make):
    def gradients(device):
        torch.manual_seed(0)
        model = make().to(device)
        output = model(data(4, 2, 3).to(device))
        (output[0] if isinstance(output, tuple) else output).sin().sum().backward()
        return [each.grad for each in model.parameters()]

    assert_same(gradients("xla"), gradients("cpu"))


def test_a_scripted_module_converts_on_cpu():
    assert torch.jit.script(nn.Linear(2, 2)).double().weight.dtype == torch.float64


def test_a_copy_is_moved_alone():
    model = nn.Linear(2, 2)
    assert copy.deepcopy(model).to("xla").weight.is_xla and model.weight.is_cpu


def test_fsdp_wraps_layers_that_were_tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    expected = model(data(2, 4))
    sharded = FSDP(nn.Sequential(*map(FSDP, model.to("xla"))))
    assert_same(sharded(data(2, 4).to("xla")), expected)


def test_accelerate_trains_with_an_optimizer_made_before_the_move():
    output = run_script(
        """
        import torch, torch_xla_status
        from accelerate import Accelerator
        def train(prepare):
            torch.manual_seed(0)
            model = torch.nn.Linear(2, 1)
            model, optimizer = prepare(model, torch.optim.SGD(model.parameters(), 0.1))
            for _ in range(2):
                model(torch.ones(1, 2, device=model.weight.device)).sum().backward()
                optimizer.step()
            return model.weight
        trained = train(Accelerator().prepare)
        print(trained.device, trained.cpu().allclose(train(lambda *both: both)))
        """
    )
    assert output == "xla:0 True\n"


@pytest.mark.parametrize("device", ["cpu", "xla"])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.bfloat16, torch.float32])
def test_the_name_of_an_xla_type_converts(device, dtype):
    name = torch.ones(1, dtype=dtype).to("xla").type()
    assert_same(data(3).to(device).type(name), data(3).to(dtype))


def test_type_on_cpu_still_compiles_whole():
    convert = torch.compile(lambda x: x.type(torch.int32) + 1, backend="eager", fullgraph=True)
    assert torch.equal(convert(data(9)), data(9).int() + 1)


def test_a_module_may_have_an_attribute_named_parameters():
    model = nn.Linear(2, 2)
    model.parameters = {"width": 2}
    assert model.to("cpu").to("xla").cpu().weight.is_cpu


def test_a_tied_weight_keeps_the_first_of_its_shardings():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        torch_xla.runtime.use_spmd()
        model = torch.nn.Sequential(torch.nn.Embedding(4, 4), torch.nn.Linear(4, 4))
        model[1].weight = model[0].weight
        for layer, spec in zip(model.to("xla"), [(0, None), (None, 0)]):
            spmd.mark_sharding(layer.weight, spmd.Mesh(range(2), (2,)), spec)
        print(torch_xla._XLAC._get_xla_sharding_spec(model[1].weight))
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "{devices=[2,1]0,1}\n"


@pytest.mark.parametrize(
    ("layer", "op", "weight"),
    [
        (nn.LayerNorm(3), "layer_norm", "f32[3]"),
        (nn.Linear(3, 2), "linear", "f32[2,3]"),
        (nn.ConvTranspose1d(1, 1, 1), "conv_transpose1d", "f32[1,1,1]"),
    ],
)
def test_a_module_left_on_the_cpu_is_named(layer, op, weight):
    assert str(error_of(nn.Sequential(nn.ReLU(), layer), data(1, 3).to("xla"))) == (
        f"{op}(): expected `weight` to be on the xla device, got {weight} on cpu. "
        f'Move the {type(layer).__name__} with `.to("xla")`.'
    )


def test_an_input_left_on_the_cpu_is_named():
    assert str(error_of(nn.LayerNorm(3).to("xla"), data(1, 3))) == (
        "layer_norm(): expected `input` to be on the xla device, got f32[1,3] on cpu."
    )
