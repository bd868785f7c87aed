"""Numbers that become operands. See Note [What changes from turn to turn]."""

import random

import pytest
import torch
import torch_xla
from support import assert_same, data, error_of, evaluate, lines
from torch_xla.debug import metrics

from torch_xla_status import disabled

CHANGING = lines("""
both(lambda x: x.roll(n - 7, 1), T(3, 20))
both(lambda x: x.roll((n, 3 * n), (0, -1)), T(5, 7))
both(lambda x: x.roll(-n), T(3, 7))
both(lambda x: x[n], T(20, 3))
both(lambda x: x[:, -n - 1], T(2, 20))
both(lambda x: x[..., n : n + 4], T(2, 20))
both(lambda x: x[n : n + 7 : 3], T(20, 2))
both(lambda x: x.narrow(1, n, 2)[:, n % 2], T(2, 20))
both(lambda x: written(x * 2, n, x[0].sin()), T(20, 3))
both(lambda x: written(x * 2, (slice(None), slice(n, n + 6, 2)), x[:, :3]), T(2, 20))
written(T(20, 3), (n, n % 3), 2.5)
both(lambda x: (x.abs() + 1) ** (2.2 + n / 7), T(9))
both(lambda x: (2.2 + n / 7) ** x, T(9))
T(9) ** (n % 3 + 2)
torch.arange(n, n + 7, 2, device=device)
both(lambda x: written(x * 2, x > n / 4 - 1, 2.5), T(20))
both(lambda row: written(T(20, 3), T(20) > n / 4 - 1, row), T(3))
both(lambda row: written(T(3, 4, 5), (slice(None), T(4, 5) > n / 4 - 1), row), T(3, 1))
both(lambda x: x.index_put((x[:, 0] > n - 4,), x[0], accumulate=True), T(20, 3))
""")


def written(tensor, index, value):
    tensor[index] = value
    return tensor


def turn(expression, n):
    torch_xla.sync()
    results = evaluate(expression, "xla", n=n, written=written)
    torch_xla.sync()
    assert_same(results, evaluate(expression, "cpu", n=n, written=written))


@pytest.mark.parametrize("expression", CHANGING)
def test_a_new_number_compiles_nothing(expression):
    for n in range(12):
        if n == 9:  # Stock builds 0 and 1 into a graph, and passes equal numbers as one input.
            metrics.clear_counters()
        turn(expression, n)
    assert (metrics.counter_value("UncachedCompile"), metrics.executed_fallback_ops()) == (None, [])


@pytest.mark.parametrize(
    "dtype",
    [
        torch.bool,
        torch.uint8,
        torch.int8,
        torch.int64,
        torch.bfloat16,
        torch.float64,
        torch.complex64,
    ],
)
def test_random_offsets(dtype):
    draw, x = random.Random(str(dtype)), data(5, 9, dtype=dtype)
    for _ in range(3):
        dim, length, step = draw.randrange(-2, 2), draw.randint(1, 4), draw.randint(1, 3)
        for _ in range(4):
            start = draw.randint(-x.shape[dim], -length - 1) % draw.choice([x.shape[dim], -99])
            index, shift = (
                (slice(None),) * (dim % 2) + (slice(start, start + length, step),),
                draw.randint(-30, 30),
            )

            def results(x, index=index, start=start, shift=shift, dim=dim):
                return (
                    x[index],
                    x.select(dim, start),
                    written(x.clone(), index, x.flip(0)[index]),
                    x.roll(shift, dim),
                )

            actual = results(x.to("xla"))
            torch_xla.sync()
            assert_same(actual, results(x))


def test_numbers_that_are_the_same_at_every_step_keep_stocks_graph():
    def graph():
        x = data(9, 4).to("xla")
        total = sum(x[row].roll(row) ** (row + 2) for row in range(9))
        text = torch_xla._XLAC._get_xla_tensors_text([total])
        torch_xla.sync()
        return text

    with disabled():
        stocks = graph()
    assert [graph() for _ in range(3)] == [stocks] * 3


def test_an_index_that_runs_off_the_end_is_refused():
    for n in range(4):
        turn("T(4).select(0, n)", n)
    with pytest.raises(IndexError) as caught:
        turn("T(4).select(0, n)", 4)
    assert (
        str(caught.value) == "select(): index 4 out of range for tensor of size [4] at dimension 0"
    )


def test_a_mask_of_another_shape_is_still_refused():
    with pytest.raises(IndexError):
        written(data(4), torch.ones(3).bool(), 1.0)
    error = error_of(written, data(4).to("xla"), torch.ones(3).bool().to("xla"), 1.0)
    assert isinstance(error, IndexError)
    assert str(error) == "index_put_(): expected the mask pred[3] to match f32[4] from dimension 0."


def test_a_question_about_uploaded_integers_compiles_for_one_shape_only():
    for length in range(40, 50):
        if length == 42:
            metrics.clear_counters()
        mask = (torch.arange(length) % 45 != 44).long()
        assert bool((mask.to("xla") == 1).all()) == (length < 45)
    assert metrics.counter_value("UncachedCompile") is None


def test_a_count_follows_each_kind_of_write():
    def counts(count):
        for write in (
            lambda: count.add_(2),
            lambda: count.view(1).mul_(3),
            lambda: count.data.copy_(data(7).to(count.device).max()),
            lambda: count.fill_(4),
        ):
            write()
            yield (count + 1).item()

    assert list(counts(torch.tensor(5).to("xla"))) == list(counts(torch.tensor(5)))


def test_the_host_answers_no_question_about_a_float():
    for length in range(50, 54):
        metrics.clear_counters()
        assert (torch.arange(length).to("xla") > 2.5).sum().item() == length - 3
    assert metrics.counter_value("UncachedCompile") == 1
