"""The scale, rate and distribution of random ops. Each property fails on stock."""

import math

import pytest
import torch
import torch.nn.functional as F
import torch_xla

import torch_xla_status

COUNT = 1_000_000


def ones(dtype=torch.float32):
    return torch.ones(COUNT, dtype=dtype, device="xla")


def has_rate(events, probability):
    expected = probability * COUNT
    return abs(events.cpu().sum().item() - expected) < 5 * math.sqrt(expected)


def compiled_dropout_scales_by_the_kept_share():
    torch._dynamo.reset()
    x = torch.ones(1000, device="xla", requires_grad=True)
    y = torch.compile(torch.nn.Dropout(0.1), backend="openxla")(x)
    y.sum().backward()
    return y.max().item() == pytest.approx(1 / 0.9) and x.grad.cpu().equal(y.cpu())


def native_dropout_has_a_mask_of_booleans():
    x = ones().requires_grad_()
    y, mask = torch.native_dropout(x, 0.25, True)
    y.sum().backward()
    return has_rate(mask, 0.75) and y.cpu().equal(mask.cpu() / 0.75) and x.grad.cpu().equal(y.cpu())


def native_dropout_in_eval_keeps_every_element():
    return torch.native_dropout(ones(), 0.25, False)[1].sum().item() == COUNT


def narrow_dropout_has_its_rate():
    return all(
        has_rate(F.dropout(ones(d), 0.001) == 0, 0.001) for d in (torch.bfloat16, torch.half)
    )


def narrow_probabilities_have_their_rate():
    rates = ones(torch.bfloat16) / 1024
    draws = rates.bernoulli(), ones().bernoulli_(rates)
    return all(has_rate(each != 0, 1 / 1024) for each in draws)


def integers_and_booleans_have_their_rate():
    return all(has_rate(ones(dtype).bernoulli_(0.3), 0.3) for dtype in (torch.int32, torch.bool))


def exponential_has_its_tails():
    draws = ones().exponential_(2).cpu() * 2
    return has_rate(draws > 1, 1 / math.e) and 0 < draws.min() < 9e-6 and 11.6 < draws.max() < 20


def narrow_uniform_stays_below_its_end():
    draws = ones(torch.bfloat16).uniform_()
    return has_rate(draws > 0.5, 0.498) and draws.max().item() < 1


def narrow_multinomial_draws_small_weights():
    weights = torch.tensor([1000.0, 1, 1, 1]).bfloat16().to("xla")
    return has_rate(weights.multinomial(COUNT, replacement=True) == 2, 1 / 1003)


PROPERTIES = [
    compiled_dropout_scales_by_the_kept_share,
    native_dropout_has_a_mask_of_booleans,
    native_dropout_in_eval_keeps_every_element,
    narrow_dropout_has_its_rate,
    narrow_probabilities_have_their_rate,
    integers_and_booleans_have_their_rate,
    exponential_has_its_tails,
    narrow_uniform_stays_below_its_end,
    narrow_multinomial_draws_small_weights,
]


@pytest.mark.parametrize("holds", PROPERTIES)
def test_it_holds_with_us(holds):
    torch_xla.manual_seed(1)
    assert holds()


@pytest.mark.parametrize("holds", PROPERTIES)
def test_it_fails_on_stock(holds):
    torch_xla.manual_seed(1)
    with torch_xla_status.disabled(), pytest.raises((AssertionError, RuntimeError)):
        assert holds()


@pytest.mark.parametrize(("dtype", "rate"), [(torch.float32, 0.3), (torch.bfloat16, 0.5)])
def test_a_rate_that_stock_gets_right_draws_what_stock_draws(dtype, rate):
    def draw():
        torch_xla.manual_seed(3)
        return F.dropout(torch.ones(100, dtype=dtype, device="xla"), rate).cpu()

    with torch_xla_status.disabled():
        stock = draw()
    assert draw().equal(stock)
