"""torch_xla's while_loop and scan, with corrected and lowered ops in their bodies."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, data, error_of, lines
from torch_xla.experimental.fori_loop import while_loop
from torch_xla.experimental.scan import scan


def looped(body, x):
    turns = torch.tensor(3, dtype=torch.int32).to("xla")
    return while_loop(lambda i, x: i > 0, lambda i, x: (i - 1, body(x)), (turns, x.to("xla")))[1]


@pytest.mark.parametrize(
    "body",
    lines("""
    x - x.logsumexp(1, True)
    F.elu(x * 2.5) // 0.3
    x.hypot(x.roll(1, 0))
    F.max_pool1d(x, 3, 1, 1) - 1
    F.batch_norm(x, x[0].abs(), x[1].abs() + 1, training=True)
    x.mul_(2).sin()
    x + torch.linalg.cholesky(x @ x.T).sum() / 99 + torch.cov(x, aweights=x[0].abs()).sum() / 99
    x - x.median(1, True).values * 0.5
    """),
)
def test_any_op_may_stand_in_the_body(body):
    def step(x):
        return eval(body, {"x": x, "F": F, "torch": torch})

    assert_same(looped(step, data(2, 5) + 0.1), step(step(step(data(2, 5) + 0.1))))


def test_the_body_may_close_over_a_tensor():
    scale = data(5).to("xla")
    assert_same(looped(lambda x: scale * x, data(2, 5)), data(2, 5) * data(5) ** 3)


def test_the_body_must_keep_its_shapes():
    assert str(error_of(looped, lambda x: x[0].clone(), data(2, 5))) == (
        "while_loop(): expected the body to return the carried shapes [[], [2, 5]], got [[], [5]]."
    )


def test_scan_takes_scalars_and_masks():
    def body(carry, step):
        number, mask = step
        return carry + 1, number.squeeze(0) + carry.masked_scatter(mask, carry * 5)

    steps = data(2), torch.tensor([[True, False], [True, True]])
    actual = scan(body, torch.ones(2).to("xla"), tuple(each.to("xla") for each in steps))[1]
    assert_same(actual, data(2, 1) + torch.tensor([[5, 1], [10, 10]]))
