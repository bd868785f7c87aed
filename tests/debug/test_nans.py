"""checked(nans=True)."""

import math
import sys

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import transformers
from runtime.test_training import SIZES
from support import assert_same, data, error_of, evaluate, here, lines, table
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_xla.debug import metrics

from torch_xla_status import checked

FORWARD = "in the forward pass at <string>:1."

ORIGINS = table(f"""
F.layer_norm(V([[1.0, 88, 100]]).exp(), [3]).sum()
    exp(): got inf from finite values (f32[1,3] in [1, 100]), {FORWARD}
(V([0.0, 1]).log() * 2).sum()
    log(): got -inf from finite values (f32[2] in [0, 1]), {FORWARD}
F.normalize(V([[0.0]]), eps=0).cos()
    normalize(): got NaN from finite values (f32[1,1] in [0, 0], f32[1,1] in [0, 0]), {FORWARD}
(V([-1.0, 2]).log() / V([1.0, 0])).where(V([False, True]), 0)
    div(): got inf from finite values (f32[2] in [0.6931, 0.6931], f32[2] in [0, 1]), {FORWARD}
torch.cat([V([-1.0]).log(), V([-4.0]).sqrt()]).sin()[1:]
    sqrt(): got NaN from finite values (f32[1] in [-4, -4]), {FORWARD}
V([-1.0, 0.5]).log().digamma().sum()
    log(): got NaN from finite values (f32[2] in [-1, 0.5]), {FORWARD}
torch.einsum("i,i", V([-1.0]).sqrt(), T(1)).cos()
    sqrt(): got NaN from finite values (f32[1] in [-1, -1]), {FORWARD}
V([1.0, nan]).sin() * 2
    sin(): NaN came in with the batch or the weights, as input 0 (f32[2] in [1, 1]), {FORWARD}
V([1.0, 2]).masked_fill(V([True, True]), -inf).softmax(0)
    softmax(): got NaN from an infinity (f32[2]), {FORWARD} The infinity came from masked_fill() at
    <string>:1.
""")

HEALTHY = lines("""
V([-1.0, 1]).sqrt().nan_to_num()
(lambda y: (y, y.where(y == y, 0)))(V([-1.0, 1]).log())
grad(lambda x: x.norm(dim=1), V([[0.0, 0], [3, 4]]))
T(3).masked_fill(T(3) > 0, -inf), T(3) + V([0, -inf, 0])
torch.full([2], nan, device=device), V([3e38, 3e38]) * 1
""")


@pytest.mark.parametrize("trigger", ["{}", "({}).cpu()", "({}, __import__('torch_xla').sync())"])
@pytest.mark.parametrize(("expression", "message"), ORIGINS)
def test_the_origin_is_named(expression, message, trigger):
    assert str(error_of(checked(nans=True)(evaluate), trigger.format(expression), "xla")) == message


@pytest.mark.parametrize("expression", HEALTHY)
def test_what_is_masked_away_or_meant_is_no_error(expression):
    with checked(nans=True):
        actual = evaluate(expression, "xla")
        torch_xla.sync()
    assert_same(actual, evaluate(expression, "cpu"))


def test_an_infinity_that_is_meant_is_searched_for_once():
    x = data(4).to("xla")
    with checked(nans=True):
        for _ in range(2):
            metrics.clear_all()
            mask = x.masked_fill(x > 0, -math.inf)
            torch_xla.sync()
    assert metrics.counter_value("CachedCompile") == 1 and mask.shape == (4,)


class Root(nn.Module):
    def forward(self, x):
        return x.abs().sqrt()


ROOT_LINE = here(-3)


@pytest.mark.parametrize("reentrant", [None, True, False])
def test_a_nan_in_the_backward_has_its_forwards_place(reentrant):
    model = nn.Sequential(nn.Identity(), Root())
    x = torch.zeros(2).to("xla").requires_grad_()
    with checked(nans=True):
        y = model(x) if reentrant is None else checkpoint(model, x, use_reentrant=reentrant)
        (y * 0).sum().backward()
        error = error_of(torch_xla.sync)
    assert str(error) == (
        "sqrt(): got NaN from finite values (f32[2] in [0, 0], f32[2] in [0, 0]), in "
        f"SqrtBackward0, the backward of the op at {ROOT_LINE}, in module 1, in step 1."
    )


@pytest.mark.parametrize("is_eager", [False, True])
def test_the_search_sees_the_weights_before_their_update(is_eager, request):
    weight = torch.tensor([2.5]).to("xla").requires_grad_()
    optimizer = torch.optim.SGD([weight], 1)
    if is_eager:
        request.getfixturevalue("eager")
    line = here(6)

    @checked(nans=True)
    def train():
        for _ in range(5):
            optimizer.zero_grad()
            (weight + weight.sqrt() * 0).sum().backward()
            optimizer.step()
            torch_xla.sync()

    assert str(error_of(train)) == (
        "sqrt(): got NaN from finite values (f32[1] in [-0.5, -0.5]), in the forward pass at "
        f"{line}, in step 4."
    )


def test_the_search_draws_the_same_random_numbers():
    torch_xla.manual_seed(0)
    x = torch.ones(1).to("xla")
    with checked(nans=True):
        draws = [torch.rand(1000, device="xla") for _ in range(2)][1] * x
        largest = draws.max().item()
        y = (largest - draws).log()
        line = here(-1)
        error = error_of(torch_xla.sync)
    span = largest - draws.min().item()
    assert str(error) == (
        f"log(): got -inf from finite values (f32[1000] in [0, {span:.4g}]), "
        f"in the forward pass at {line}."
    )
    assert y.shape == (1000,)


def test_the_op_has_the_name_that_was_typed():
    x = torch.full([1, 2], 3e38).to("xla")
    with checked(nans=True):
        assert error_of(F.linear(x, x).cpu).op == (
            "linear" if sys.version_info >= (3, 11) else "mm"
        )


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_left_padded_llama_is_healthy(attention):
    config = transformers.LlamaConfig(**SIZES, attn_implementation=attention)
    model = transformers.LlamaForCausalLM(config).to("xla")
    optimizer = torch.optim.AdamW(model.parameters())
    tokens, mask = torch.randint(64, (2, 8)), torch.tensor([[0] * 3 + [1] * 5, [1] * 8])
    with checked(nans=True):
        output = model(tokens.to("xla"), mask.to("xla"), labels=tokens.to("xla"))
        torch_xla.sync()  # What autograd has saved is alive here.
        output.loss.backward()
        optimizer.step()
        torch_xla.sync()
    assert output.loss.isfinite().item()


def test_a_large_finite_result_excuses_no_later_infinity():
    def scaled(factor):
        with checked(nans=True):
            return (torch.tensor([1e20]).to("xla") * factor).item()

    place = here(-2)
    assert scaled(2.0) == pytest.approx(2e20)
    assert str(error_of(scaled, 1e20)) == (
        "mul(): got inf from finite values (f32[1] in [1e+20, 1e+20]), "
        f"in the forward pass at {place}."
    )
