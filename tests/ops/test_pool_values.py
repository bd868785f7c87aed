import functools
import math
import random

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_matches_cpu, assert_same, data, lines
from torch_xla.debug import metrics

KNOWN_FAULTS = lines("""
torch.roll(T(0, 3), 1, 0)
F.adaptive_avg_pool2d(T(1, 2, 2), (0, 1))
F.adaptive_max_pool2d(T(1, 2, 2), (0, 1), return_indices=True)
[F.avg_pool2d(T(1, 2, 2), 2, divisor_override=d) for d in (None, 1, -2)]
grad(lambda x: F.avg_pool2d(x, 3, 2, 1, True, divisor_override=5), T(1, 4, 6))
F.avg_pool1d(T(1, 2), 3, ceil_mode=True), F.max_pool1d(T(1, 2), 3, ceil_mode=True)
F.avg_pool2d(T(1, 4, 4), 2**31 - 1, 1, 2**30 - 1) * 2.0**60
F.max_pool2d(T(1, 4, 4), 2**31 - 1, 1, 2**30 - 1, return_indices=True)
F.max_pool1d(T(1, 4), 2, 2**40)
F.adaptive_max_pool1d(T(3, 2, 201).clamp(max=99).log(), 1, True)
F.adaptive_max_pool1d(T(3, 2, 201).clamp(max=9), 3, True)
F.max_pool2d(T(2, 7, 200).clamp(1, 9) * V([[[1]], [[-inf]]]), (2, 70), [], 1, 1, False, True)
F.avg_pool2d(T(1, 32, 32, dtype=torch.bfloat16).abs(), 32)
F.avg_pool2d(T(1, 8, 8, dtype=torch.float16).abs() * 2000, 8)
F.avg_pool2d(T(1, 5, 5, dtype=torch.long), 2, 2, 1)
grad(lambda x: F.max_pool2d(x, 2, 1, 0, 3), T(1, 2, 7, 7))
grad(lambda x: F.max_pool2d(x, 2), T(0, 1, 2, 2)), F.max_pool2d(T(0, 1, 2, 2), 2, 1, 1)
F.max_pool2d(T(1, 1, 1), 2, 1, 1, 2, return_indices=True)
F.max_pool2d(T(1, 4, 4), 2, return_indices=True)[1].float() + 1
F.max_pool2d(L(1, 2, 2).byte(), 2, 1, 1, return_indices=True)
F.max_pool1d(V([[nan, 1, nan, 0, -inf, -inf]]), 2, 1, 1, return_indices=True)
F.max_unpool1d(V([[nan, -inf]]), V([[1, 2]]), 2)
aten.max_unpool2d(T(1, 1, 1), L(1, 1, 1), [0, 2])
aten.max_pool2d_with_indices_backward(T(1, 2, 2), T(1, 4, 4), 2, 2, 0, 1, False, L(1, 2, 2) + 5)
grad(lambda x: F.lp_pool1d(x, 2, 2), V([[nan, 1.0, 0.0, 0.0]]))
grad(lambda x: F.adaptive_avg_pool2d(x, (3, 40)), T(2, 70, 3))
F.adaptive_max_pool1d(T(2, 700), 9, return_indices=True)
aten.avg_pool2d.out(T(1, 4, 4), [2], [], [0], False, True, 3, out=T(0))
aten.adaptive_max_pool3d.out(T(1, 3, 3, 3), [2, 2, 2], out=T(0), indices=L(0))
aten.adaptive_avg_pool2d.out(T(1, 5, 5), [2, 2], out=T(1, 2, 2))
""")


@pytest.mark.parametrize("expression", KNOWN_FAULTS)
def test_known_fault(expression):
    assert_matches_cpu(expression)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.uint16])
def test_dtypes_that_only_cpu_lacks_stay_allowed(dtype):
    x = data(1, 4, 4, dtype=torch.long) + 200
    for pool in (F.avg_pool2d, F.max_pool2d):
        assert_same(pool(x.to(dtype).to("xla"), 2), pool(x, 2).to(dtype))


def draw_case(rng, is_large=False):
    """Returns a pooling function and an input that it accepts."""
    rank = rng.choice([1, 2, 2, 3])
    size = [rng.randint(1, [90, 22, 7][rank - 1]) for _ in range(rank)]
    leading = [2, 2][: rng.randint(1, 2)]
    leading = [(1 << 13) // math.prod(size) + 1, 9] if is_large else leading
    x = data(*leading, *size, dtype=torch.float64)
    kernel = [rng.randint(1, rng.choice([min(3, n), n])) for n in size]
    stride = [rng.choice([1, 2, 3, k]) for k in kernel]
    window = (kernel, stride, [rng.randint(0, k // 2) for k in kernel])
    ceil, flag = rng.random() < 0.5, rng.random() < 0.5
    output = [rng.randint(1, n + 2) for n in size]
    dilation = [2 if flag and 2 * k <= n else 1 for k, n in zip(kernel, size, strict=True)]
    divisor = [rng.choice([None, None, 3])] if rank > 1 else []

    def op(name):
        return getattr(F, f"{name}{rank}d")

    def unpool(x):
        pooled = op("max_pool")(x, kernel, return_indices=True)
        return op("max_unpool")(*pooled, kernel, output_size=size)

    functions = [
        lambda x: op("avg_pool")(x, *window, ceil, flag, *divisor),
        lambda x: op("max_pool")(x, *window, dilation, ceil),
        lambda x: op("max_pool")(x, *window, dilation, ceil, return_indices=True),
        lambda x: op("adaptive_avg_pool")(x, output),
        lambda x: op("adaptive_max_pool")(x, output, return_indices=True),
        lambda x: torch.roll(x, output, list(range(rank))),
        unpool,
    ]
    return rng.choice(functions), x


def derivatives(function, x, order):
    """Returns the outputs, then the derivatives of a sum of their squares."""
    results = [function(x.requires_grad_())]
    y = results[0][0] if isinstance(results[0], tuple) else results[0]
    for _ in range(order):
        (y,) = torch.autograd.grad((y * y).sum(), x, create_graph=True)
        results.append(y)
    return results


@pytest.mark.parametrize("seed", range(100))
def test_values_and_two_derivatives(seed):
    function, x = draw_case(random.Random(seed))
    metrics.clear_counters()
    actual = derivatives(function, x.to("xla"), 2)
    torch_xla.sync()
    assert_same(actual, derivatives(function, x, 2))
    assert metrics.executed_fallback_ops() == []


@pytest.mark.parametrize("seed", range(100, 200))
def test_ties_and_special_values(seed):
    rng = random.Random(seed)
    function, x = draw_case(rng)
    pool = rng.choice([[0, 1], [-math.inf], [-math.inf] * 5 + [1], [0, 1, 2, math.inf, math.nan]])
    x = torch.tensor(rng.choices(pool, k=x.numel()), dtype=torch.float32).view(x.shape)
    assert_same(function(x.to("xla")), function(x))


@pytest.mark.parametrize("window", [(3, 2, 1, 1, False), (3, 2, 1, 2, True), (5, 1, 2, 1, False)])
def test_a_large_input_whose_borders_are_searched_apart(window):
    x = torch.randint(9, (2, 1024, 1025)).float().log()
    assert_same(
        derivatives(lambda x: F.max_pool2d(x, *window, True), x.to("xla"), 1),
        derivatives(lambda x: F.max_pool2d(x, *window, True), x, 1),
    )


@pytest.mark.parametrize(
    "pool",
    lines("""
    F.max_pool3d(x.view(2, 16, 256, -1), 3, 2, 1, return_indices=True)
    F.max_pool2d(x, 9, 2, return_indices=True)
    F.adaptive_max_pool2d(x, (7, 90), return_indices=True)
    F.adaptive_max_pool2d(x.view(-1, 32, 26), (7, 3), return_indices=True)
    F.max_pool3d(x.view(-1, 8, 16, 26), (3, 2, 3), (1, 2, 1), (1, 0, 1), 2, return_indices=True)
    """),
)
def test_ties_and_nan_in_a_large_input(pool):
    x = (torch.randint(40, (2, 1024, 1040)) - 1).float().log().floor()
    x[:, 9::2] = x[:, 9::2].nan_to_num(0, neginf=-math.inf)
    assert_same(*(eval(pool, {"F": F, "x": t}) for t in (x.to("xla"), x)))


@pytest.mark.parametrize(
    "pool",
    lines("""
    F.adaptive_avg_pool2d(x, (7, 3))
    F.adaptive_avg_pool2d(x, (4, 13))
    F.avg_pool2d(x, 3, 2)
    F.avg_pool2d(x, 4, 3, 1, ceil_mode=True)
    """),
)
def test_averages_of_many_short_rows(pool):
    def function(x):
        return eval(pool, {"F": F, "x": x})

    x = data(3000, 10, 10).sin()
    x[0, 3, 4], x[1, 0, 9] = math.nan, math.inf
    assert_same(derivatives(function, x.to("xla"), 1), derivatives(function, x, 1))


def after_a_convolution(function, x):
    """The convolution only rotates the channels, so it is exact."""
    channels, rank = x.shape[1], x.dim() - 2
    weight = torch.eye(channels).roll(1, 0).view(channels, channels, *[1] * rank)
    return function(getattr(F, f"conv{rank}d")(x, weight.to(x)).relu())


@pytest.mark.parametrize("seed", range(200, 230))
def test_a_large_input_that_follows_a_convolution(seed):
    function, x = draw_case(random.Random(seed), is_large=True)
    network = functools.partial(after_a_convolution, function)
    assert_same(derivatives(network, x.to("xla"), 1), derivatives(network, x, 1))


@pytest.mark.parametrize(
    "pool",
    lines("""
    F.max_pool2d(x, 3, 2, 1, return_indices=True)
    F.max_pool2d(x, (70, 2), return_indices=True)
    F.max_pool2d(x.bfloat16(), 3, 2, ceil_mode=True)
    F.adaptive_max_pool2d(x, (2, 7), return_indices=True)
    F.avg_pool2d(x, 3, 2, 1)
    """),
)
def test_channels_stay_last_after_a_convolution(pool):
    def network(x):
        return after_a_convolution(lambda x: eval(pool, {"F": F, "x": x}), x)

    x = torch.randint(9, (2, 16, 281, 240)).float()
    actual = derivatives(network, x.to("xla"), 1)
    assert "xla::channels_last_" in torch_xla._XLAC._get_xla_tensors_text(actual[1:])
    assert_same(actual, derivatives(network, x, 1))


def test_the_graph_stays_small_for_a_huge_kernel():
    outputs = F.max_pool2d(data(1, 600, 600).to("xla"), 501, 1, 250, return_indices=True)
    assert len(torch_xla._XLAC._get_xla_tensors_hlo(list(outputs)).splitlines()) < 1600


def test_a_training_loop_compiles_once():
    x = data(2, 2, 8, 8).to("xla").requires_grad_()
    for step in range(4):
        x.grad = None
        F.adaptive_avg_pool2d(F.max_pool2d(x, 3, 1), 4).sum().backward()
        torch_xla.sync()
        if step == 0:
            metrics.clear_counters()
    assert not metrics.counter_value("UncachedCompile")
    assert metrics.counter_value("xla::max_pool2d_with_indices") == 3
