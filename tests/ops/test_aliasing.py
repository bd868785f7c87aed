"""A write reaches the tensors that it reaches on CPU, and no others."""

import contextlib
import warnings

import pytest
import torch
from support import assert_same, data, evaluate, lines

from torch_xla_status import checked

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


@pytest.mark.parametrize("values", [[torch.inf, 1e9, torch.nan], [False, True, False]])
def test_a_write_through_expand_is_exact(values):
    x = torch.tensor(values).to("xla")
    x.expand(2, 3)[0].fill_(1)
    assert x.tolist() == [1, 1, 1]


def test_the_gradient_of_a_write_through_unfold():
    call = "grad(lambda x: (lambda y: (y.unfold(0, 2, 3).mul_(2), y)[1])(x * 1), T(6))"
    assert_same(evaluate(call, "xla"), evaluate(call, "cpu"))


WRITTEN = (
    "contiguous() copies here on CPU and under checked(), and one of the two tensors has been "
    "written to since. Without checked(), that write changes both: use clone()."
)


@pytest.mark.parametrize("side", [0, 1])
def test_checked_catches_a_write_beside_contiguous(side):
    def written(device):
        x = data(2, 3).to(device)
        both = x, x[:, 0].contiguous()
        both[side].add_(1)
        return both

    with pytest.warns(UserWarning) as caught, checked():
        actual = written("xla")
    assert_same(actual, written("cpu"))
    line = written.__code__.co_firstlineno + 2
    assert [(w.filename, w.lineno, str(w.message)) for w in caught] == [(__file__, line, WRITTEN)]
    assert "contiguous" not in vars(torch.Tensor)


def test_checked_leaves_a_harmless_write():
    with warnings.catch_warnings(), checked():
        warnings.simplefilter("error")
        x = data(2, 3).to("xla")
        row, copy = x[0].contiguous(), (x * 2).t().contiguous()
        row.add_(1), copy.add_(1)
    assert_same([x[0], copy], [data(2, 3)[0] + 1, data(2, 3).t() * 2 + 1])
