"""The bodies of `torch.library.custom_op`, and `torch.jit.trace`."""

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_same, data, error_of, lines, run_script
from torch import Tensor, nn
from torch.library import custom_op, opcheck

from torch_xla_status import disabled


@custom_op("tests::delay", mutates_args=())
def delay(x: Tensor) -> Tensor:
    result = torch.zeros_like(x)
    result[1:] = x[:-1]
    return result


delay.register_fake(torch.empty_like)
delay.register_autograd(lambda context, gradient: delay(gradient.flip(0)).flip(0))


@custom_op("tests::wrap", mutates_args=(), device_types=["cpu", "xla"])
def wrap(x: Tensor) -> Tensor:
    return F.pad(x, (1, 1), mode="circular")


wrap.register_fake(lambda x: x.new_empty(len(x), x.shape[1] + 2))


@custom_op("tests::accumulate", mutates_args=["totals"])
def accumulate(totals: list[Tensor], x: Tensor) -> Tensor:
    for total in totals:
        total[1:].add_(x[1:])
    return delay(totals[0])


accumulate.register_fake(lambda totals, x: torch.empty_like(totals[0]))


@pytest.mark.parametrize("mode", ["lazy", "eager", "inference", "compiled"])
@pytest.mark.parametrize(
    "code",
    lines("""
        delay(a.t()) + b
        wrap(a)
        accumulate([a], b)
        accumulate([a, a], b)
        accumulate([a[0, :2], a[0, 1:], a[0, :2]], b[0, 1:])
        accumulate([a[0], a[2]], b[1]), a * 1
        torch.ops.tests.accumulate([a * 2, b.t()], x=a)
        accumulate([(c := a.t() * 2)[:, 1]], b[0]), c
    """),
)
def test_a_body_behaves_as_on_cpu(code, mode, request):
    def run(function, device):
        a, b = data(3, 3).to(device), data(3, 3).exp().to(device)
        return function(a, b), a, b

    function = eval(f"lambda a, b: ({code})")
    expected = run(function, "cpu")
    if mode == "eager":
        request.getfixturevalue("eager")
    if mode == "compiled":
        torch._dynamo.reset()
        function = torch.compile(function, backend="openxla", fullgraph=True)
    with torch.inference_mode(mode == "inference"):
        assert_same(run(function, "xla"), expected)


def test_gradient():
    x = data(3, 2).to("xla").requires_grad_()
    assert_same(torch.autograd.grad(delay(x).sum(), x), [delay(torch.ones(3, 2)).flip(0)])


def test_a_write_that_was_not_declared_is_kept_as_on_stock():
    @custom_op("tests::sneak", mutates_args=())
    def sneak(x: Tensor) -> Tensor:
        return x.add_(1) * 2

    x = data(3).to("xla")
    assert_same([sneak(x), x], [(data(3) + 1) * 2, data(3) + 1])


def test_cpu_tensors_and_the_switch():
    def scripted(a: Tensor) -> Tensor:
        return torch.ops.tests.accumulate([a], a * 2)

    assert torch.equal(torch.jit.script(scripted)(data(3)), scripted(data(3)))
    assert set(opcheck(accumulate, ([data(3, 3)], data(3, 3))).values()) == {"SUCCESS"}
    with disabled():
        assert_same(delay(data(3).to("xla")), torch.zeros(3))


def test_an_op_from_before_the_import():
    output = run_script(
        """
        import torch, torch_xla
        @torch.library.custom_op("tests::early", mutates_args=["x"])
        def early(x: torch.Tensor) -> None:
            x[1:] = 0
        import torch_xla_status
        early(x := torch.ones(2).to("xla"))
        print(x.tolist())
        """
    )
    assert output == "[1.0, 0.0]\n"


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("device", ["cpu", "xla"])
@pytest.mark.parametrize(
    "layer",
    lines("""
        nn.Conv1d(3, 3, 3, padding="same")
        nn.Conv2d(1, 1, 3, padding=1, bias=False)
        nn.ConvTranspose2d(1, 1, 3, padding=1)
        nn.MaxPool2d(3, 1, 1)
        nn.InstanceNorm1d(3)
        delay
    """),
)
def test_a_jit_trace_follows_its_input(layer, device):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = eval(layer)

        def forward(self, x):
            return x + self.layer(x)

    model, x = Residual(), data(1, 3, 4)
    expected = model(x)
    traced = torch.jit.trace(model.to(device), x.cos().to(device))
    torch.testing.assert_close(traced(x.to(device)).cpu(), expected, rtol=1e-4, atol=1e-4)


def test_a_jit_trace_refuses_a_binding_unless_its_result_is_a_constant():
    def product(a):
        return torch_xla._XLAC._xla_dot_general(a, a, (([0], [0]), ()))

    x = data(3).to("xla")
    assert str(error_of(torch.jit.trace, lambda a: a + product(a), x)) == (
        "_xla_dot_general(): expected no call under torch.jit.trace, which would keep its result "
        "as a constant. Make it a torch.library.custom_op, or use torch.compile."
    )
    assert_same(torch.jit.trace(lambda a: a + product(x), x * 2)(x), data(3) + data(3) @ data(3))
