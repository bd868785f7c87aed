"""compare()."""

import contextlib
import re

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from ops import stock_faults
from support import assert_same, data, error_of, evaluate, lines
from torch import nn

from torch_xla_status import checked, compare, disabled

NO_FALSE_ALARM = lines("""
F.dropout(T(50), 0.5), torch.rand(9, device=device), torch.empty(5, device=device)
L(40).sort(), L(3, 40).topk(5, sorted=False), L(40).float().kthvalue(7), L(5).argsort()
torch.linalg.svd(T(4, 3)), torch.linalg.eigh(T(4, 4) + T(4, 4).T), torch.slogdet(T(3, 3))
(T(100_000) / 7).sum(), (T(100_000) / 7).mean(), (T(64, 900) / 7) @ T(900, 8), T(5000).cumsum(0)
grad(lambda x: F.cross_entropy(x, L(3)), T(3, 4))
grad(lambda x: F.nll_loss(x, L(1, 2, 2)), T(1, 3, 2, 2))
grad(lambda x: F.layer_norm(x + 100, [300]).tanh(), T(4, 300) / 7)
grad(lambda x: F.gelu(x @ x).softmax(1), T(30, 30).bfloat16() / 200)
(T(9).double() / 7).exp().erf(), (T(9).half() / 7).sigmoid(), (T(9) * 1j).cdouble().exp()
V([nan, inf, 0, 1e-30]) * V([1, 1, inf, 1e-10]), T(0, 2).sum(0), T(4).nonzero(), T().item()
grad(lambda x: F.ctc_loss(x, V([[1, 1], [2, 0]]), [5, 3], [2, 1]), T(5, 2, 3).log_softmax(2))
""")


@pytest.mark.parametrize("expression", NO_FALSE_ALARM + stock_faults.STATE)
def test_no_false_alarm(expression):
    with compare() as report:
        evaluate(expression, "xla")
    assert report.differences == [], report


TRANSFORMS = {
    "grad": lambda function, x: torch.func.grad(function)(x),
    "jacrev": lambda function, x: torch.func.jacrev(function)(x),
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (x,))[1],
}
COMPOSITES = lines("""
(x * 2).index_put_((L(1),), x[0])
F.max_pool1d(x, 2)
x.t().reshape(-1)
torch.einsum("ij,jk->ik", x, x)
""")


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("composite", COMPOSITES)
def test_it_follows_ops_inside_a_transform(composite, transform):
    def derivative(device):
        function = evaluate(f"lambda x: {composite}.square().sum()", device)
        return TRANSFORMS[transform](function, data(4, 4).to(device))

    with compare() as report:
        result = derivative("xla")
    assert_same(result, derivative("cpu"))
    assert report.differences == [], report
    assert re.match(r"Compared [1-9]\d* calls", str(report))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(2)

    def forward(self, x):
        x = self.norm(x)
        x = F.interpolate(x, 33, mode="bilinear")
        return F.dropout(F.elu(x), 0.5).sum()


def test_it_names_the_faults_of_stock():
    model, x = nn.Sequential(Net()).to("xla"), (data(2, 2, 9, 9) / 40).to("xla")
    with disabled(), compare() as report:
        for _ in range(2):
            model(x).backward()
    first = Net.forward.__code__.co_firstlineno
    assert [(d.op, d.file, d.line - first, d.module, d.count) for d in report.differences] == [
        ("native_batch_norm", __file__, 1, "0.norm", 2),
        ("upsample_bilinear2d", __file__, 2, "0", 2),
        ("elu_backward", __file__, 3, "0", 2),
    ]
    assert report.differences[0].what == "running_var"
    with compare() as report:
        model(x).backward()
    assert report.differences == []


def elu_gradient(**tolerances):
    x = torch.tensor([-3.0]).to("xla").requires_grad_()
    with disabled(), compare(**tolerances) as report:
        F.elu(x).backward(torch.rand(1, device="xla") * 0 + 1)
    return report


def test_the_report_is_a_table():
    line = elu_gradient.__code__.co_firstlineno + 3
    assert re.sub(r"\d+ calls", "N calls", str(elu_gradient())) == (
        "Compared N calls with CPU: 1 difference:\n"
        "  op            where               what    error  relative  calls\n"
        f"  elu_backward  test_compare.py:{line}  result  2      41        1\n"
        "Not compared, since they are random: uniform_ (1)."
    )


def test_tolerances():
    assert elu_gradient(atol=3).differences == elu_gradient(rtol=50).differences == []
    assert len(elu_gradient(rtol=1, atol=1).differences) == 1
    error = error_of(elu_gradient, rtol=-1)
    assert str(error) == "compare(): expected `rtol` to be non-negative, got -1."
    assert isinstance(error, ValueError)


def test_results_and_random_state_are_what_they_would_have_been():
    def run(block):
        torch.manual_seed(0)
        torch_xla.manual_seed(0)
        model = Net().to("xla")
        with block:
            loss = model(torch.randn(2, 2, 9, 9).to("xla"))
            loss.backward()
        after = torch.rand(2), torch.rand(2, device="xla")
        return [t.cpu() for t in (loss, model.norm.bias.grad, model.norm.running_var, *after)]

    torch.testing.assert_close(run(compare()), run(contextlib.nullcontext()), rtol=1e-5, atol=0)


def test_views_and_compiled_functions_keep_their_meaning():
    double = torch.compile(lambda x: x * 2, backend="openxla")
    with compare() as report:
        x = torch.zeros(2, device="xla")
        x[0].add_(1)
        results = [double(x).tolist(), double(x + 1).tolist()]
    assert results == [[2, 0], [4, 2]]
    assert "Not compared, since they are inside `torch.compile` or a loop: mul" in str(report)


def test_inside_checked():
    @checked()
    def both():
        with compare():
            evaluate("T(3)[V([3])]", "xla")

    assert error_of(both).op == "index"


def test_a_copy_that_was_compared_leaves_its_source_the_buffer():
    x = data(2, 2, 2, 4).to("xla")
    with compare():
        copy = x.to(memory_format=torch.channels_last, copy=True)
    copy.data.copy_(x)
    torch_xla.sync()
    assert torch.equal(x.cpu(), data(2, 2, 2, 4))
