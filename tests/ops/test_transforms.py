"""Ops that are corrected above autograd, under torch.func and torch.compile."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, data
from torch import func


def with_a_number_through_a_mask(x):
    y = x * 2
    y[y > 0] = 0.5
    return y


def with_a_row_through_a_mask(x):
    y = x * 2
    y[y[:, 0] > 0] = x[0].sin()
    return y


FUNCTIONS = {
    "a number through a mask": with_a_number_through_a_mask,
    "a row through a mask": with_a_row_through_a_mask,
    "a sum through a mask": lambda x: x.index_put((x[:, 0] > 0,), x[1], accumulate=True),
    "selu": lambda x: F.selu(x) + F.selu_(x * 2),
    "inv": torch.linalg.inv,
    "logdet": lambda x: torch.logdet(x.T @ x),
    "slogdet": lambda x: torch.linalg.slogdet(x).logabsdet,
}


def compiled_gradient(loss, x):
    torch._dynamo.reset()
    compiled = torch.compile(loss) if x.is_xla else loss
    return torch.autograd.grad(compiled(x.requires_grad_()), x)[0]


TRANSFORMS = {
    "grad": lambda loss, x: func.grad(loss)(x),
    "jvp": lambda loss, x: func.jvp(loss, (x,), (x.cos(),))[1],
    "compile": compiled_gradient,
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_are_cpus(name, transform):
    def derivative(device):
        x = (data(4, 4).sin() + torch.diag(torch.tensor([-4.0, 4, 4, -4]))).to(device)
        return TRANSFORMS[transform](lambda x: FUNCTIONS[name](x).square().sum(), x)

    assert_same(derivative("xla"), derivative("cpu"))
