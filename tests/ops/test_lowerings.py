"""Ops that stock sends to the CPU, and we keep on the device."""

import itertools
import math
import random

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_fails_like_cpu, assert_matches_cpu, assert_same, evaluate, lines
from torch.utils import _pytree as pytree
from torch_xla.debug import metrics

from ops import stock_fallbacks


def assert_stays_and_matches(function, *inputs, tolerance=0):
    """Compares the result, and the gradient of every input that is a float."""

    def run(device):
        moved = [t.detach().to(device).requires_grad_(t.is_floating_point()) for t in inputs]
        result = function(*moved)
        weights = torch.linspace(0.5, 1.5, result.numel()).view(result.shape).to(result)
        return result, torch.autograd.grad(result, [t for t in moved if t.requires_grad], weights)

    metrics.clear_counters()
    assert_same(run("xla"), run("cpu"), tolerance)
    assert metrics.executed_fallback_ops() == []


@pytest.mark.parametrize("expression", stock_fallbacks.ALL)
def test_matches_cpu(expression):
    assert_matches_cpu(expression)


@pytest.mark.parametrize("expression", [e for e in stock_fallbacks.ALL[::4] if "ctc" not in e])
def test_matches_cpu_in_eager_mode(expression, eager):
    assert_matches_cpu(expression)


@pytest.mark.parametrize(
    "expression",
    lines("""
    torch.searchsorted(V([5, 1, 3]), 2.5, sorter=V([1, 2, 0]))
    T(100).histc(7), V([2.0, 2]).histc(3)
    F.ctc_loss(T(5, 1, 3).log_softmax(2), V([1, 2]), V([4]) + 1, V([2]))
    F.ctc_loss(T(40, 1, 3).log_softmax(2), V([1, 2]), [5], [2])
    F.interpolate(T(1, 1, 2, 200), 2, mode="bicubic", antialias=True)
    F.grid_sample(T(1, 1, 3, 3), T(1, 400, 400, 2).sin(), "bicubic", align_corners=True)
    torch.cholesky_solve(T(20, 128, 1) / 999, T(20, 128, 128) / 1e7 + torch.eye(128).to(device))
    F.interpolate(T(1, 1, 3).double(), 9000, mode="linear")
    """),
)
def test_a_call_that_is_better_on_the_cpu_is_lowered_for_a_full_graph(expression):
    expected = evaluate(expression, "cpu")
    metrics.clear_counters()
    assert_same(torch_xla.compile(evaluate, full_graph=True)(expression, "xla"), expected)
    assert metrics.executed_fallback_ops() == []
    assert_same(evaluate(expression, "xla"), expected)
    assert len(metrics.executed_fallback_ops()) == 1


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("dtypes", [("bfloat16", "float"), ("float", "double")])
def test_a_fallback_keeps_cpus_dtype_where_the_meta_kernel_has_another(dtypes, reduction):
    call = f"F.huber_loss(T(2, 3).{dtypes[0]}(), T(2, 3).{dtypes[1]}() / 4, {reduction!r})"
    assert_matches_cpu(call, fallbacks=["aten::huber_loss"])


MODES = [
    *itertools.product(["nearest", "nearest-exact"], [1, 2, 3], [False]),
    *itertools.product(["bilinear", "bicubic"], [2], [False, True]),
    ("linear", 1, False),
    ("trilinear", 3, False),
]


@pytest.mark.parametrize("seed", range(24))
def test_interpolation(seed):
    rng = random.Random(seed)
    mode, rank, antialias = MODES[seed % len(MODES)]
    longest = {1: 300, 2: 80, 3: 12}[rank]
    sizes = [rng.randint(1, longest) for _ in range(rank)]
    options = {"mode": mode, "antialias": antialias}
    if "nearest" not in mode:
        options["align_corners"] = rng.random() < 0.4
    if rng.random() < 0.5:
        options["size"] = [rng.choice([size, 2 * size, rng.randint(1, longest)]) for size in sizes]
    else:
        scales = ([1.004, 2.004, 1.7, rng.uniform(1.01 / size, 3)] for size in sizes)
        options["scale_factor"] = list(map(rng.choice, scales))
    x = torch.randn(1, 2, *sizes, generator=torch.Generator().manual_seed(seed))
    assert_stays_and_matches(lambda x: F.interpolate(x, **options), x)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3)]
)
def test_grid_sample(mode, rank, padding):
    rng = random.Random(mode + padding)
    torch.manual_seed(rank)
    x = torch.randn(2, 3, *(rng.randint(1, 6) for _ in range(rank)))
    grid = torch.randn(2, *[4] * rank, rank) * 1.5
    grid[0, 0] = (grid[0, 0] * 2).round() / 2  # On the borders, and between two elements.

    def sample(x, grid):
        return torch.stack(
            [F.grid_sample(x, grid, mode, padding, align) for align in (False, True)]
        )

    assert_stays_and_matches(sample, x, grid)


@pytest.mark.parametrize("seed", range(8))
def test_unfold_and_fold(seed):
    rng = random.Random(seed)
    kernel = [rng.choice([1, 2, 3, 10]) for _ in range(2)]
    dilation, padding = ([rng.randint(low, 2) for _ in range(2)] for low in (1, 0))
    stride = [rng.choice([1, 3, size]) for size in kernel]
    sizes = [k * d + rng.randint(0, 9) for k, d in zip(kernel, dilation, strict=True)]
    window = kernel, dilation, padding, stride
    x = torch.randn(*[2] * rng.randint(1, 2), *sizes)
    assert_stays_and_matches(lambda x: F.fold(F.unfold(x, *window).sin(), sizes, *window), x)


@pytest.mark.parametrize("seed", range(12))
def test_ctc_loss(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    steps, batch, longest = rng.randint(1, 20), rng.randint(1, 5), rng.randint(1, 8)
    blank = rng.randrange(4)
    targets = (torch.randint(1, 4, (batch, longest)) + blank) % 4
    input_lengths = [rng.choice([steps, rng.randint(0, steps)]) for _ in range(batch)]
    target_lengths = [longest, *(rng.randint(0, longest) for _ in range(batch - 1))]
    if seed % 2:
        targets = torch.cat([row[:n] for row, n in zip(targets, target_lengths, strict=True)])
    options = blank, rng.choice(["none", "mean", "sum"]), rng.random() < 0.5

    def loss(logits, targets):
        lengths = input_lengths, target_lengths
        if seed % 3:
            lengths = [
                torch.tensor(each).to(logits.device if seed % 3 == 1 else "cpu") for each in lengths
            ]
        return F.ctc_loss(logits.log_softmax(2), targets, *lengths, *options)

    assert_stays_and_matches(loss, torch.randn(steps, batch, 4), targets)


@pytest.mark.parametrize(
    "expression",
    lines("""
    both(lambda x: F.interpolate(x, (2 * n, 13), mode="bicubic"), T(n, 2, n, 9).double())
    both(lambda x: F.grid_sample(x, x.view(2, -1, 2, 2).sin(), "nearest"), T(2, 4, n, n).double())
    both(lambda x: F.grid_sample(x, x.view(2, -1, 2, 2).sin()), T(2, 4, n, n).double())
    both(lambda x: F.unfold(x, (2, 9), stride=2), T(n, 2, n, 12) / n**2)
    both(lambda x: F.ctc_loss(x, L(n, 9) + 1, [n] * n, [9] * n), T(n, n, 4).sin().log_softmax(2))
    T(n * n, 5).cummin(0), torch.searchsorted(T(n * n).sort().values, T(n, n) * 2)
    """),
)
@pytest.mark.filterwarnings("ignore:Default grid_sample")
def test_a_large_call_is_right_and_its_graph_is_no_larger(expression):
    def lines_of_hlo(n):
        results = pytree.tree_leaves(evaluate(f"(lambda n: ({expression}))({n})", "xla"))
        return len(torch_xla._XLAC._get_xla_tensors_hlo(results).splitlines())

    large = f"(lambda n: ({expression}))(96)"
    assert_same(evaluate(large, "xla"), evaluate(large, "cpu"), 2e-3)
    assert lines_of_hlo(600) < 1.5 * lines_of_hlo(96)


@pytest.mark.parametrize(
    "expression",
    lines("""
    F.ctc_loss(T(3, 1, 2), V([[1]]), [4], [1])
    F.ctc_loss(T(3, 1, 2), V([[1]]), [3], [1], blank=2)
    F.grid_sample(T(1, 1, 2, 2), T(2, 2, 2, 2), align_corners=True)
    F.fold(T(1, 4, 5), 3, 2)
    T(3).unfold(0, 4, 1)
    torch.searchsorted(T(2, 3), T(3, 3))
    torch.linalg.solve_triangular(T(2, 2), T(3, 1), upper=True)
    F.glu(T(3))
    """),
)
def test_a_bad_call_is_refused_at_once_with_cpus_type(expression):
    with pytest.raises(Exception) as on_cpu:
        evaluate(expression, "cpu")
    with pytest.raises(on_cpu.type):
        evaluate(expression, "xla")


def test_multinomial_has_cpus_limit():
    assert_fails_like_cpu(
        "torch.ones(2**24 + 1, device=device).multinomial(2)",
        "multinomial(): number of categories cannot exceed 2^24. Got `input` f32[16777217].",
    )


@pytest.mark.parametrize(
    "expression",
    lines("""
    [torch.bucketize(T(70000) / 99, T(n).sort().values) for n in (1, 2, 7)]
    [torch.bucketize(T(70000) / 2, T(n).sort().values, right=True) for n in (8, 300)]
    torch.searchsorted(T(3, 45).log(), T(3, 30000).div(999).log(), out_int32=True)
    torch.searchsorted(T(2, 1, 9).long().sort().values, T(2, 1, 40000).long() % 7 - 3, side="right")
    torch.fft.rfft(T(5, 7, 8000).double().sin()), torch.fft.irfft2(T(17, 200, 90).double() * 1j)
    T(256, 70).floor().cummin(1), T(2, 33, 256).floor().cummax(1)
    """),
)
def test_the_forms_for_large_operands(expression):
    assert_matches_cpu(expression)


def spread_of_values(dtype):
    sizes = torch.cat([torch.logspace(-20, 20, 81), torch.linspace(0.01, 30, 997)])
    special = torch.tensor([0, 1, 2, 3, 8, 10, 0.5, math.inf, math.nan])
    return torch.cat([sizes, special, -sizes, -special]).to(dtype)


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 2e-5), (torch.float64, 2e-12)])
@pytest.mark.parametrize(
    "function",
    lines("""
    x.exp2()
    x.sinc()
    x.lgamma()
    x.masked_fill((x > 1.4) & (x < 1.5), 1).digamma()
    x.masked_fill(x < -1e6, -1).polygamma(1)
    x.masked_fill((x % 1 - 0.5).abs() < 0.02, 1).polygamma(2)
    x.masked_fill((x % 1 - 0.5).abs() < 0.02, 1).polygamma(8)
    x.i0()
    torch.special.i0e(x)
    torch.special.i1(x)
    torch.special.i1e(x)
    torch.special.erfcx(x)
    torch.special.log_ndtr(x)
    x.hypot(y)
    x.logaddexp(y)
    x.logaddexp2(y)
    x.fmax(y)
    x.fmin(y)
    x.copysign(y)
    """),
)
def test_a_formula_keeps_the_digits_of_its_dtype(function, dtype, rtol):
    x = spread_of_values(dtype)
    if "polygamma(1)" in function:
        rtol = max(rtol, 1e-8)  # CPU's has no more digits.
    x, y = torch.cat([x, x]), torch.cat([x, x.roll(7).flip(0)])
    metrics.clear_counters()
    actual = eval(function, {"torch": torch, "x": x.to("xla"), "y": y.to("xla")}).cpu()
    assert metrics.executed_fallback_ops() == []
    on_cpu, exact = (
        eval(function),
        eval(function, {"torch": torch, "x": x.double(), "y": y.double()}),
    )
    tiny = 1e-30
    is_right = actual.isclose(exact.to(dtype), rtol, tiny, True) | actual.isclose(
        on_cpu, rtol, tiny, True
    )
    assert torch.stack([x, actual, on_cpu], 1)[~is_right].tolist() == []


@pytest.mark.parametrize(
    "expression",
    lines("""
    T(3, 50).abs().add(1).multinomial(5)
    F.rrelu(T(50), training=True, inplace=True)
    """),
)
def test_what_stock_draws_on_the_cpu_follows_its_seed(expression):
    def drawn(device):
        torch.manual_seed(3)
        return evaluate(expression, device)

    assert_same(drawn("xla"), drawn("cpu"))


@pytest.mark.parametrize(
    "expression",
    lines("""
    V([1.0, -1, 1]).multinomial(2)
    V([1.0, nan]).histc()
    torch.searchsorted(T(2), T(2), sorter=V([0, 2]))
    F.ctc_loss(T(3, 1, 2), V([[1]]), V([4]), V([1]))
    F.ctc_loss(T(3, 1, 2), V([[1]]), V([3]) + 1, V([1]))
    torch.linalg.inv_ex(T(2, 2).cfloat() * 0, check_errors=True)
    """),
)
def test_a_bad_value_that_stocks_fallback_finds_is_still_found(expression):
    with pytest.raises(RuntimeError) as on_cpu:
        evaluate(expression, "cpu")
    with pytest.raises(on_cpu.type) as on_xla:
        evaluate(expression, "xla")
    assert str(on_cpu.value).partition(": ")[2].rstrip(".") in str(on_xla.value)


def test_an_antialiased_resize_to_one_column():
    """CPU gives each row the value of the first."""
    column = torch.arange(10.0).view(1, 1, 10, 1)
    expected = F.interpolate(column, (4, 2), mode="bilinear", antialias=True)[..., :1]
    assert_same(F.interpolate(column.to("xla"), (4, 1), mode="bilinear", antialias=True), expected)
