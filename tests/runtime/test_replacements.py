"""What torch_xla puts in PyTorch's place, or beside it, gives PyTorch's results."""

import contextlib
import io

import pytest
import torch
import torch_xla
import torch_xla.experimental.fori_loop
from support import assert_same, data, error_of
from torch import nn
from torch_xla.debug import metrics
from torch_xla.experimental.scan import scan
from torchvision.ops import roi_align

from torch_xla_status._xla import runtime


def moved(tensors):
    return [tensor.to("xla") for tensor in tensors]


@pytest.mark.parametrize("device", ["xla", "cpu"])
@pytest.mark.parametrize("order", [2, 1, torch.inf])
@pytest.mark.parametrize("value", [0.1, 30.0, torch.nan, torch.inf])
def test_clip_grad_norm(value, order, device):
    def clipped(clip, device):
        parameters = [nn.Parameter(data(2).to(device)) for _ in range(3)]
        for parameter, first in zip(parameters, [0.2, value], strict=False):
            parameter.grad = torch.tensor([first, 0.3]).to(device)
        return clip(iter(parameters), 1.0, order), parameters[0].grad, parameters[1].grad

    expected = clipped(nn.utils.clip_grad.clip_grad_norm_, "cpu")
    assert_same(moved(clipped(nn.utils.clip_grad_norm_, device)), expected)


@pytest.mark.parametrize(
    ("device", "options", "shape", "hidden", "mode"),
    [
        ("xla", (1, True, True), (5, 3), None, torch.no_grad),
        ("xla", (2, True, True), (5, 3), (2, 4), contextlib.nullcontext),
        ("xla", (1, True, False, 0.0, True), (5, 2, 3), None, contextlib.nullcontext),
        ("xla", (), (5, 2, 3), None, torch.inference_mode),
        ("cpu", (), (5, 2, 3), None, contextlib.nullcontext),
    ],
)
def test_gru(device, options, shape, hidden, mode):
    def results(kind, device):
        torch.manual_seed(0)
        gru = kind(3, 4, *options).to(device)
        with mode():
            return gru(data(*shape).to(device), hidden and data(*hidden).to(device))

    assert_same(moved(results(nn.GRU, device)), results(nn.modules.rnn.GRU, "cpu"))


def test_a_scan_under_torch_compile():
    def results(kind, device, compile):
        torch.manual_seed(0)
        gru = kind(3, 4).to(device)
        run = compile(lambda x: gru(x.sin())[0].square().sum())
        inputs = [(data(5, 2, 3) * scale).to(device).requires_grad_() for scale in (1, 2)]
        return [torch.autograd.grad(run(x), [x, *gru.parameters()]) for x in inputs]

    actual = results(nn.GRU, "xla", torch.compile(backend="openxla"))
    assert_same(actual, results(nn.modules.rnn.GRU, "cpu", lambda function: function))


def looped(step, carry, inputs, **options):
    if carry.is_xla:
        return scan(step, carry, inputs, **options)
    outputs = []
    for x in inputs:
        carry, y = step(carry, x)
        outputs.append(y)
    return carry, torch.stack(outputs)


def step(carry, x):
    return (carry * x).tanh(), carry * carry + x


@pytest.mark.parametrize("used", [0, 1])
def test_the_second_derivative_of_scan(used):
    def gradients(device):
        x = data(4, 3).to(device).requires_grad_()
        loss = looped(step, x[0], x)[used].square().sum()
        (first,) = torch.autograd.grad(loss, x, create_graph=True)
        return first, *torch.autograd.grad(loss + first.square().sum(), x)

    assert_same(gradients("xla"), gradients("cpu"))


def test_scan_in_eager_mode(eager):
    def results(device):
        x = data(4, 3).to(device).requires_grad_()
        carry, outputs = looped(step, x[0], x)
        return outputs, *torch.autograd.grad(carry.sum(), x)

    assert_same(results("xla"), results("cpu"))


def test_a_scan_whose_step_falls_back():
    x = data(4, 3).to("xla")
    assert str(error_of(scan, lambda carry, x: (carry + x.median(), carry), x[0], x)) == (
        "scan(): expected a function whose ops all run on the device, got one that reads a value."
    )


def test_a_random_scan_has_only_a_first_derivative():
    x = data(4, 3).to("xla").requires_grad_()
    loss = scan(lambda carry, x: (carry * x * torch.rand_like(x), x), x[0], x)[0].sum()
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    assert str(error_of(first.sum().backward)) == (
        "scan(): expected a function that draws no random numbers, for a second derivative."
    )


def test_a_pure_scan_whose_inputs_come_to_need_a_gradient():
    def gradient(device):
        carry, x = data(3).to(device).requires_grad_(), data(5, 3).to(device)
        looped(step, carry, x, is_fn_pure=True)
        result = looped(step, carry, x.requires_grad_(), is_fn_pure=True)[1]
        return torch.autograd.grad(result.sum(), x)

    assert_same(gradient("xla"), gradient("cpu"))


def test_a_while_loop_draws_afresh_at_each_turn():
    def turn(count, last, repeats):
        drawn = torch.rand_like(last)
        return count - 1, drawn, repeats + (drawn == last).sum()

    state = moved([torch.tensor(4), torch.zeros(3), torch.tensor(0)])
    count, _, repeats = torch._higher_order_ops.while_loop(lambda n, *_: n > 0, turn, tuple(state))
    assert (count.item(), repeats.item()) == (0, 0)


def test_randperm_is_drawn_once_and_follows_the_seed():
    orders = []
    for seed in (1, 1, 2):
        torch_xla.manual_seed(seed)
        order = torch.randperm(100, device="xla")
        orders.append(order[:80].tolist() + order[80:].tolist())
        assert sorted(orders[-1]) == list(range(100))
    assert orders[0] == orders[1] != orders[2]


def test_randperm_is_uniform():
    torch_xla.manual_seed(0)
    order = torch.randperm(100_000, device="xla").cpu()
    rises = (order.diff() > 0).float().mean()
    correlation = torch.corrcoef(torch.stack([order, torch.arange(100_000)]).float())[0, 1]
    assert abs(rises - 0.5) < 0.005 and abs(correlation) < 0.02


OPTIMIZERS = [
    (torch.optim.AdamW, {}),
    (torch.optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    (torch.optim.Adam, {"betas": (0.0, 0.5), "lr": torch.tensor(0.1)}),
    (torch.optim.SGD, {}),
    (torch.optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (torch.optim.SGD, {"momentum": 0.9, "dampening": 0.3}),
    (torch.optim.Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1}),
]


@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_a_fused_optimizer(kind, options):
    def trained(device):
        torch.manual_seed(0)
        model = nn.Linear(4, 2).to(device)
        optimizer = kind(model.parameters(), **{"lr": 0.1, **options}, fused=True)
        for rate in (0.1, 0.05, 0.02, 0.0, 1.0):
            if rate == 0.0:
                metrics.clear_counters()
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * rate
            optimizer.zero_grad()
            model(data(8, 4).to(device)).square().mean().backward()
            optimizer.step()
            torch_xla.sync()
        assert runtime.graph_counts()[0] == 0 and not metrics.executed_fallback_ops()
        return list(model.parameters())

    assert_same(trained("xla"), trained("cpu"))


@pytest.mark.parametrize("found_inf", [0.0, 1.0])
def test_a_fused_step_unscales_or_is_skipped(found_inf):
    def stepped(device):
        parameter = nn.Parameter(data(3).to(device))
        parameter.grad = data(3).exp().to(device)
        optimizer = torch.optim.SGD([parameter], 0.1, fused=True)
        optimizer.grad_scale, optimizer.found_inf = (
            torch.tensor(value).to(device) for value in (4.0, found_inf)
        )
        optimizer.step()
        return parameter, parameter.grad

    assert_same(stepped("xla"), stepped("cpu"))


@pytest.mark.parametrize("location", ["xla", torch.device("xla:0"), {"cpu": "xla"}])
def test_a_cpus_checkpoint_loads_onto_the_device(location):
    weight = data(2, 3)
    state = [weight, weight.detach(), weight[:, 1], nn.Parameter(data(2)), data(2).to(torch.uint16)]
    torch.save(state, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
    assert_same(loaded, state)
    assert type(loaded[3]) is nn.Parameter and loaded[3].requires_grad
    loaded[0].add_(1)
    assert_same(loaded[1], weight + 1)


def test_boxes_under_autocast():
    def aligned(device):
        image, boxes = data(1, 2, 8, 8, dtype=torch.bfloat16), torch.tensor([[0.0, 1, 1, 6, 6]])
        with torch.autocast(device, torch.bfloat16):
            return roi_align(image.to(device), boxes.to(device), 2)

    assert_same(aligned("xla"), aligned("cpu"))
