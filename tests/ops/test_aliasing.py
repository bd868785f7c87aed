"""A write reaches the tensors that it reaches on CPU, and no others."""

import contextlib

import pytest
import torch
import torch_xla
from support import assert_same, data, evaluate, lines
from torch_xla.core import xla_builder as xb

from torch_xla_status import disabled

RESULTS = lines("""
x.unfold(1, 2, 3)
x.unfold(1, 3, 1)[:, 1]
x.t().unfold(0, 1, 2)
x.expand(2, 2, 6)[1]
x[:1].expand(1, 1, 6)
torch.einsum("ii->i", x[:, :2])
torch.einsum("ij->ji", x)[0]
torch.einsum("ij->i", x[:, :1])
x.t().reshape(-1)
x.t().t().reshape(-1)
x.t().t_().reshape(-1)
x.t().data.reshape_as(x)
x.t().flatten()
x[:, 0].ravel()
x[0].ravel()
x[:, 0].reshape(1, 2)
x.chunk(2, 1)[1].reshape(-1)
x.t().contiguous()
x[:].unsqueeze_(0).mT.contiguous()
x[:].t_().reshape(-1)
x[:].transpose_(0, 1).mT.contiguous()
x.t().t_().contiguous()
x[:, None, :2].squeeze_().reshape(-1)
x[:, 0].contiguous()
x[0].contiguous()
x.t().data.contiguous()
x.t().t().contiguous()
x[None].expand(1, 2, 6).mT.contiguous()
x.t()[:, :1].contiguous()
""")


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize("result", RESULTS)
def test_writes_on_either_side(result, mode):
    def written(device):
        with mode():
            x = data(2, 6).to(device)
            y = evaluate(f"lambda x: {result}", device)(x)
            y.mul_(3)
            x.add_(1)
            return x, y

    assert_same(written("xla"), written("cpu"))


@pytest.mark.parametrize("source", ["view", "view.clone()", "base", "host", "host.to(base.device)"])
@pytest.mark.parametrize(
    "squeeze", ["squeeze()", "squeeze(0)", "squeeze((0, 1))", "squeeze_(1)", "squeeze().detach()"]
)
def test_a_copy_into_a_squeeze_of_no_dimension_keeps_the_base(squeeze, source):
    def written(device):
        base = data(2, 6).to(device) * 2
        view = evaluate(f"lambda base: base.{squeeze}", device)(base)
        torch_xla.sync()
        view.copy_(evaluate(f"lambda base, view, host: {source}", device)(base, view, data(2, 6)))
        torch_xla.sync()
        return base.detach(), view.detach()

    assert_same(written("xla"), written("cpu"))


@pytest.mark.parametrize("values", [[torch.inf, 1e9, torch.nan], [False, True, False]])
def test_a_write_through_expand_is_exact(values):
    x = torch.tensor(values).to("xla")
    x.expand(2, 3)[0].fill_(1)
    assert x.tolist() == [1, 1, 1]


def test_the_gradient_of_a_write_through_unfold():
    call = "grad(lambda x: (lambda y: (y.unfold(0, 2, 3).mul_(2), y)[1])(x * 1), T(6))"
    assert_same(evaluate(call, "xla"), evaluate(call, "cpu"))


@pytest.mark.parametrize(
    "base",
    lines("""
    T(3, 4)[:, 1:].contiguous().t()
    T(3, 4).t() * 2
    T(3, 4).t().clone()
    T(3, 4).t_()
    T(3, 4).cpu().t().to(device)
    T(3, 4).t().cpu().to(device)
    torch.add(T(3, 4).t(), 1, out=T(0))
    torch.compile(lambda x: x.t() * 2, backend="openxla")(T(3, 4))
    T(2, 3, 2, 2).contiguous(memory_format=torch.channels_last).flatten(2) * 2
    T(2, 2, 2, 2).contiguous(memory_format=torch.channels_last).permute(0, 2, 3, 1).mT
    T(2, 2, 2, 2).clone(memory_format=torch.channels_last).permute(0, 2, 3, 1).mT
    torch.empty_strided((2, 3), (1, 2), device=device).fill_(1)
    """),
)
def test_no_write_is_lost_where_the_base_is_not_contiguous_on_cpu(base):
    x = evaluate(base, "xla")
    x.mT.contiguous().flatten().zero_()
    assert_same(x, torch.zeros(x.shape))


@pytest.mark.parametrize(
    "base",
    lines("""
    T(3, 4).copy_(T(4, 3).t()).double()
    T(4, 3).t_().t_()
    torch.compile(lambda x: x.cos(), backend="openxla")(T(3, 4))
    """),
)
def test_contiguous_copies_where_the_base_is_contiguous_on_cpu(base):
    x = evaluate(base, "xla")
    x.mT.contiguous().zero_()
    assert_same(x, evaluate(base.replace("openxla", "eager"), "cpu"))


def test_no_write_is_lost_to_a_bindings_result_of_a_permuted_operand():
    double = xb.create_computation("double", lambda x: x + x, [xb.mkshape("f32", (3, 2))])
    (x,) = torch_xla._XLAC._xla_user_computation("xla::double", [data(2, 3).to("xla").t()], double)
    x.mT.contiguous().zero_()
    assert_same(x, torch.zeros(3, 2))


def test_contiguous_copies_in_torchscript():
    x = data(2, 3).to("xla")
    torch.jit.CompilationUnit("def f(x):\n  return x.t().contiguous().zero_()\n").f(x)
    assert_same(x, data(2, 3))


@pytest.mark.parametrize("first", ["x.sum()", "x.t().sum(0).sum()", "(x.t().sum(0) * 2).mean()"])
def test_gradients_add_up_after_an_expanded_one(first):
    def gradient(device):
        x = data(2, 3).to(device).requires_grad_()
        evaluate(first, device, x=x).backward()
        (x * x).sum().backward()
        return x.grad

    assert_same(gradient("xla"), gradient("cpu"))


@pytest.mark.parametrize("is_eager", [False, True])
def test_a_view_of_a_tensor_whose_buffer_was_donated(is_eager):
    x = data(2, 2).to("xla")
    torch_xla.sync()
    x.detach().add_(1)
    torch_xla.sync()
    with torch_xla.experimental.eager_mode_context(is_eager):
        flat = x.view(-1)
    torch_xla.sync()
    assert_same(flat, data(2, 2).view(-1) + 1)


def test_a_gradient_has_the_strides_of_its_weight():
    layer = torch.nn.Linear(3, 2).to("xla")
    layer(torch.ones(1, 3).to("xla")).sum().backward()
    layer.weight.grad.t().flatten().zero_()
    layer.weight.grad.flatten().add_(1)
    assert_same(layer.weight.grad, torch.full((2, 3), 2.0))


@pytest.mark.parametrize("between", [lambda y: None, lambda y: torch_xla.sync(), torch.Tensor.cpu])
@pytest.mark.parametrize("copy", ["T(3).copy_(x)", "T(3).data.copy_(x)", "x.to(device, copy=True)"])
@pytest.mark.parametrize("written", [0, 1])
def test_an_update_of_a_copy_or_its_source_leaves_the_other(copy, between, written):
    x = data(3).to("xla") * 2
    torch_xla.sync()
    both = x, evaluate(copy, "xla", x=x)
    between(both[1])
    both[written].detach().add_(1)
    torch_xla.sync()
    assert_same([both[written], both[1 - written]], [data(3) * 2 + 1, data(3) * 2])


def test_a_copy_that_stock_has_read_does_not_take_its_sources_buffer():
    x = data(2, 3).to("xla")
    copy = x.to("xla", copy=True)
    with disabled():
        copy.cpu()
    torch_xla.sync()
    assert_same([x, copy], [data(2, 3)] * 2)


@pytest.mark.parametrize(
    "copy", ["x.long()", "(x * 2).to(x.device, copy=True)", "x.double().float()"]
)
def test_a_copy_in_a_compiled_function(copy):
    function = evaluate(f"lambda x: {copy}", "xla")
    assert_same(torch.compile(function, backend="openxla")(data(3).to("xla")), function(data(3)))


def test_a_copy_of_a_placeholder_stops_no_sync():
    source = torch_xla.core.xla_builder.create_placeholder_tensor([2], torch.float32)
    copy, x = source.to(source.device, copy=True), data(2).to("xla") + 1
    torch_xla.sync()
    assert_same(x, data(2) + 1)
    del source, copy
