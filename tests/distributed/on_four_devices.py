"""Shardings, checkpoints and profiles. test_spmd.py runs this in a process of its own."""

import copy
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
from support import assert_same, data, error_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_xla.distributed import spmd
from torch_xla.experimental import distributed_checkpoint as xc
from torch_xla.experimental.scan import scan
from torch_xla.utils import dlpack

from torch_xla_status import compare, profile

MESH = spmd.Mesh(range(4), (2, 2), ("a", "b"))


def sharded(tensor, *spec):
    spmd.mark_sharding(tensor := tensor.to("xla"), MESH, spec)
    return tensor


def test_mistakes():
    x = sharded(data(4, 4), "a", None)
    assert str(error_of(spmd.mark_sharding, x, MESH, ("a", "b"))) == (
        "mark_sharding(): expected f32[4,4] to have no other sharding, got one that has "
        "{devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}. Call clear_sharding() first, or mark a "
        "result that is computed from it."
    )
    assert str(error_of(spmd.mark_sharding, data(2), MESH, ("a",))) == (
        "mark_sharding(): expected `t` to be on the xla device, got f32[2] on cpu."
    )
    assert str(error_of(xm.all_to_all, x, 0, 1, 4)) == (
        "all_to_all(): expected no collective over 4 ranks under SPMD, whose devices are one rank. "
        "Mark the result's sharding, and the compiler adds the collective."
    )
    assert str(error_of(xm.get_memory_info)) == (
        "get_memory_info(): expected a real device, which torch_xla cannot name under SPMD."
    )
    assert xm.xla_device_kind() == "cpu"
    assert_same(xm.all_gather(xm.all_reduce("sum", x)), data(4, 4))


def test_a_sharded_tensor_has_no_buffer_to_share():
    assert str(error_of(dlpack.to_dlpack, sharded(data(4, 4), "a", None))) == (
        "to_dlpack(): expected a tensor with one buffer, got f32[4,4] under SPMD."
    )


def test_manual_sharding_in_eager_mode():
    def on_each_shard(x):
        part = spmd.enable_manual_sharding(x * 2, ("a", None), mesh=MESH).global_tensor
        return spmd.disable_manual_sharding(part + 1, ("a", None), x.shape, mesh=MESH).global_tensor

    with torch_xla.experimental.eager_mode_context(True):
        x = data(4, 4).to("xla")
        assert str(error_of(on_each_shard, x)) == (
            "enable_manual_sharding(): expected eager mode to be off, since a manually sharded "
            "region must be one graph. Run the region in torch_xla.compile()."
        )
        assert_same(torch_xla.compile(on_each_shard)(x), data(4, 4) * 2 + 1)


def test_the_result_of_a_wrapper_and_a_plain_tensor_can_be_marked():
    x = data(4, 4).to("xla")
    wrapper = spmd.mark_sharding(x * 2, MESH, ("a", None))
    assert wrapper.add_(x) is wrapper
    result = spmd.mark_sharding(wrapper @ x, MESH, (None, "b"))
    assert result.sharding_spec == "{devices=[1,2,2]0,2,1,3 last_tile_dim_replicate}"
    assert_same(result.global_tensor, data(4, 4) * 3 @ data(4, 4))


@pytest.mark.parametrize("records", [False, True])
@pytest.mark.parametrize("marks", ["input", "weight", "activation"])
def test_what_an_op_gives_prints_and_unwraps_as_on_stock(marks, records):
    def mark(name, tensor):
        return spmd.mark_sharding(tensor, MESH, ("a", None)) if name == marks else tensor

    x, weight = data(4, 4).to("xla"), nn.Parameter(data(4, 4).to("xla"))
    expected = (data(4, 4) @ data(4, 4) + 1).t()
    with torch.set_grad_enabled(records):
        hidden = mark("activation", mark("input", x) @ mark("weight", weight))
        result = (hidden + x.new_ones(4)).t()
    assert isinstance(hidden, spmd.XLAShardedTensor) or marks != "activation"
    assert result.shape.numel() == 16
    assert result.requires_grad == records and str(result).startswith("XLAShardedTensor(tensor([[")
    assert result.tolist() == expected.tolist() and f"{result[0, 0]:.1f}" == f"{expected[0, 0]:.1f}"
    values = result.detach()
    plain = [values.cpu().global_tensor, pickle.loads(pickle.dumps(values))]
    assert {type(each) for each in plain} == {torch.Tensor}
    assert [each.tolist() for each in [*plain, copy.deepcopy(values)]] == [expected.tolist()] * 3


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x)
        return x * weight

    @staticmethod
    def backward(context, gradient):
        return None, gradient * context.saved_tensors[0]


def hooked(x, weight):
    (hidden := x @ weight).register_hook(lambda gradient: gradient * 3)
    return hidden.relu_()


@pytest.mark.parametrize(
    "forward",
    [
        Product.apply,
        hooked,
        lambda x, weight: checkpoint(F.linear, x, weight, use_reentrant=True),
        lambda x, weight: checkpoint(F.linear, x, weight, use_reentrant=False),
    ],
)
def test_three_steps_with_a_marked_batch_and_weight(forward):
    def trained(device):
        def mark(tensor):
            return tensor if device == "cpu" else spmd.mark_sharding(tensor, MESH, ("a", None))

        optimizer = torch.optim.SGD([weight := nn.Parameter(data(4, 4).to(device) / 9)], 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            forward(mark(data(4, 4).to(device) / 9), mark(weight)).sin().sum().backward()
            optimizer.step()
            torch_xla.sync()
        return weight

    assert_same(trained("xla"), trained("cpu"), at_least=1e-5)


def test_a_scan_of_a_result():
    x = data(4, 4).to("xla").requires_grad_()
    rows = spmd.mark_sharding(x * 2, MESH, (None, "a")) + 1
    scan(lambda total, row: (total + row, row * 2), x.new_zeros(4), rows)[0].sum().backward()
    assert_same(x.grad, torch.full([4, 4], 2.0))


@pytest.mark.parametrize("is_leaf", [False, True])
def test_a_parameter_of_a_marked_weight(is_leaf):
    weight = data(4, 4).to("xla").requires_grad_()
    weight = nn.Parameter(spmd.mark_sharding(weight if is_leaf else weight * 1, MESH, ("a", None)))
    (weight * 2).sum().backward()
    assert_same(weight.grad, torch.full([4, 4], 2.0))


def test_a_wrapper_that_is_a_parameter_keeps_stocks_way():
    x = data(4, 4).to("xla")
    weight = nn.Parameter(spmd.mark_sharding(x * 2, MESH, ("a", None)))
    view = spmd.mark_sharding(x * 3, MESH, ("a", None)) + x
    with torch.no_grad():
        assert torch.equal((weight + x + x).cpu().global_tensor, data(4, 4) * 4)
        assert torch.equal((view + weight).cpu().global_tensor, data(4, 4) * 6)


def test_a_result_can_be_marked_under_compare():
    x = sharded(data(4, 4), "a", None)
    with compare() as report:
        spmd.mark_sharding(y := x * 2, MESH, ("a", "b"))
        assert_same(y + 1, data(4, 4) * 2 + 1)
    assert report.differences == []


@pytest.mark.parametrize("use", ["read", "mark"])
def test_shards_right_after_a_sync(use):
    x = sharded(torch.eye(512), "a", "b")
    for _ in range(5):
        y = torch.ones(4).to("xla") * (x := x @ x).sum()
        wrapper = spmd.mark_sharding(x, MESH, ("a", "b"))
        torch_xla.sync()
        if use == "mark":
            wrapper = spmd.mark_sharding(y, MESH, ("a",))
        first = wrapper.local_shards[0].data
        assert torch.equal(first, torch.eye(256) if use == "read" else torch.full([2], 512.0))


class Doubled(torch.autograd.Function):
    forward = backward = staticmethod(lambda context, x: x * 2)


@pytest.mark.parametrize("has_a_function", [False, True])
@pytest.mark.parametrize("marks_the_input", [False, True])
def test_a_backward_through_a_marked_tensor(marks_the_input, has_a_function):
    def gradients(device):
        def mark(tensor):
            return tensor if device == "cpu" else spmd.mark_sharding(tensor, MESH, ("a", None))

        torch.manual_seed(0)
        first, second = layers = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2)).to(device)
        x = data(4, 4).to(device)
        hidden = first(mark(x)) if marks_the_input else mark(first(x))
        output = second(Doubled.apply(hidden.relu_()).mul_(2) if has_a_function else hidden)
        output.tanh().mean().backward()
        return [each.grad for each in layers.parameters()]

    actual = gradients("xla")
    assert {type(each) for each in actual} == {torch.Tensor}
    assert_same(actual, gradients("cpu"))


def test_a_marked_weight_trains_and_keeps_its_shards():
    weight = spmd.mark_sharding(data(4, 4).to("xla").requires_grad_(), MESH, ("a", None))
    optimizer = torch.optim.SGD([weight.requires_grad_()], lr=1)
    for _ in range(2):
        optimizer.zero_grad()
        Doubled.apply(weight).sum().backward()
        optimizer.step()
        torch_xla.sync()
    assert_same(weight.global_tensor, data(4, 4) - 4)
    assert [*weight.local_shards[0].data.shape] == [2, 4]
    marked = spmd.mark_sharding(hidden := weight * 2, MESH, (None, "b"))
    assert marked.global_tensor is hidden and marked.partition_spec == (None, "b")


@pytest.mark.parametrize("spec", [(None, "a"), ("a", None), (("a", "b"), None), (("b", "a"), None)])
def test_a_minibatch(spec, monkeypatch):
    def send():
        sharding = spmd.ShardingSpec(MESH, spec, minibatch=True)
        return xm.send_cpu_data_to_device(data(8, 4), torch_xla.device(), sharding)[0]

    assert_same(send() * 2, data(8, 4) * 2)
    if spec == ("a", None):
        monkeypatch.setattr(torch_xla.runtime, "process_count", lambda: 2)
        assert str(error_of(send)) == (
            "ShardingSpec(): expected `minibatch=True` to split the first dimension over all 4 "
            "devices, got 2 shards."
        )


@pytest.mark.parametrize("minibatch", [False, True])
def test_labels_on_one_axis_of_the_mesh(minibatch):
    sharding = spmd.ShardingSpec(MESH, ("b",), minibatch)
    (labels,) = xm.send_cpu_data_to_device(data(8), torch_xla.device(), sharding)
    specs = map(torch_xla._XLAC._get_xla_sharding_spec, [labels, sharded(data(8), "b")])
    assert len(set(specs)) == 1
    assert_same(labels * 2, data(8) * 2)


def test_what_a_background_save_takes_stays_as_it_was():
    state = {"weight": sharded(data(4, 4), "a", "b"), "state": [{"step": torch.ones(())}]}
    taken = xc.manager._sharded_cpu_state_dict(state)
    state["state"][0]["step"] += 1
    assert taken["state"][0]["step"] == 1 and len(taken["weight"].shards) == 4


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_checkpoint(tmp_path):
    def load(**state):
        dcp.load(state, checkpoint_id=tmp_path, planner=xc.SPMDLoadPlanner())

    def refusal(**state):
        with pytest.raises(dcp.CheckpointException) as caught:
            load(**state)
        return str(caught.value.failures[0][0])

    partly, pending = sharded(data(5, 4), "a", None), sharded(data(4, 4), "a", "b").mul_(2)
    dcp.save({"x": partly, "y": pending}, checkpoint_id=tmp_path, planner=xc.SPMDSavePlanner())
    x, y = sharded(torch.zeros(5, 4), ("a", "b"), None), sharded(torch.zeros(4, 4), None, "b")
    row = y[1]
    load(x=x.add_(1), y=y)
    assert_same([x, y, row], [data(5, 4), data(4, 4) * 2, data(4, 4)[1] * 2])
    assert refusal(x=sharded(data(6, 4), "a", None)) == (
        "load(): expected `x` to have the checkpoint's shape [5, 4], got f32[6,4]."
    )
    assert refusal(z=y) == "load(): expected `z` to be in the checkpoint."


def test_a_dry_run_sizes_each_device():
    with torch.device("xla"):
        model = nn.Sequential(*(nn.Linear(256, 256, bias=False) for _ in range(3)))
    for layer, spec in zip(model, [("a", "b"), ("a", None), (None, None)], strict=True):
        spmd.mark_sharding(layer.weight, MESH, spec)
    optimizer, x = torch.optim.Adam(model.parameters()), sharded(data(8, 256), "b", None)

    def step():
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        torch_xla.sync()

    def total(report, kind):
        return sum(each.bytes for each in report.memory if each.kind == kind)

    with profile(run=False) as dry:
        step(), step()
    count = torch.ones(4).to("xla") * 2
    with profile(run=False):
        count.add_(1), torch_xla.sync()
        spmd.mark_sharding(count, MESH, ("a",))
    assert not torch_xla._XLAC._get_xla_sharding_spec(count) and count.tolist() == [2] * 4
    step()
    with profile() as real:
        step()
    assert total(dry, "weights") == total(real, "weights") == 256 * 256 * (1 + 2 + 4)
    assert total(dry, "optimizer state") == total(real, "optimizer state")
    largest = dry.replicated[0]
    assert (largest.kind, largest.module, largest.bytes) == ("weights", "2", 256 * 256 * 4)
    assert dry.collectives[0].kind in ("all-reduce", "all-gather") and dry.collectives[0].line
    assert "on each of 4 devices." in str(dry) and "Replicated on every device:" in str(dry)
