"""Valid calls that stock gets wrong."""

import math
import os

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_matches_cpu, assert_same, data, error_of, evaluate, lines, run_script
from torch_xla.debug import metrics

import torch_xla_status
from ops import stock_faults
from torch_xla_status._install import flags

RIGHT_ON_STOCK = lines("""
L(2, 3).amax(1) + T(2, 3).mean() + T(2, 3).norm(2, 1) + T(4).bfloat16().sum()
T(3, 3).diagonal() + T(6)[-3:] + T(3).cumsum(0) + L(3).clamp_min(L(3)) + L(3) % 2
torch.where(T(6) > 0, T(6), T(6) * 2) @ torch.einsum("ab,b->a", T(6, 2), T(2))
T(3).lerp(T(3), 0.1).addcmul(T(3), T(3), value=0.3) / 3 + torch.arange(3.0, device=device)
grad(lambda x: F.silu(x).softmax(1), T(2, 3))[0]
F.batch_norm(T(4, 3), T(3), T(3))
""")


def test_stock_is_wrong():
    output = run_script(
        """
        import torch_xla_status
        from ops import stock_faults
        from conformance.judge import Outcome
        from conformance.workers import run_all
        from support import assert_same, evaluate
        def run(expression, report):
            expected = evaluate(expression, "cpu")
            report(expression)
            try:
                assert_same(evaluate(expression, "xla"), expected)
            except Exception:
                return Outcome("wrong")
            return Outcome()
        torch_xla_status.disable()
        wrong = [case for case, _, outcome in run_all([stock_faults.ALL], 1, run) if outcome.fault]
        print([case for case in stock_faults.ALL if case not in wrong])
        """
    )
    assert output == "[]\n"


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int8, torch.uint8])
def test_integer_division_matches_cpu(dtype):
    limits = torch.iinfo(dtype)
    left = torch.randint(limits.min + 1, limits.max, [200], dtype=dtype)
    right = torch.randint(limits.min, limits.max, [200], dtype=dtype) >> torch.randint_like(
        left, limits.bits
    )
    right = right.masked_fill(right == 0, 3)

    def divide(a, b):
        return a // b, a % b, a.div(b, rounding_mode="trunc"), a // 7

    assert_same(divide(left.to("xla"), right.to("xla")), divide(left, right))


@pytest.mark.parametrize(("bins", "low", "high"), [(4, 0, 3), (8, 0, 7), (3, -2, 9), (5, 0, 0)])
def test_integers_are_counted_as_cpu_counts_floats(bins, low, high):
    values = torch.randint(-3, 12, [100], dtype=torch.int32)
    expected = values.float().histc(bins, low, high).int()
    assert_same(values.to("xla").histc(bins, low, high), expected)
    assert (
        str(error_of(values.to("xla").histc, 0))
        == "histc(): expected `bins` to be positive, got 0."
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_fall_in_cpus_bins(dtype):
    values = torch.linspace(0, 10, 200).to(dtype)
    assert torch.equal(values.to("xla").histc(100, 0, 10).cpu(), values.histc(100, 0, 10))


def test_a_new_number_compiles_nothing():
    def graph(number):
        x = data(4).to("xla")
        return torch_xla._XLAC._get_graph_hash([F.elu(x.clamp(number) // number, number) > number])

    assert graph(0.3) == graph(0.4)


@pytest.mark.parametrize("expression", stock_faults.ALL)
def test_matches_cpu(expression):
    assert_matches_cpu(expression)


@pytest.mark.parametrize("expression", stock_faults.ALL[::3])
def test_matches_cpu_in_eager_mode(expression, eager):
    assert_matches_cpu(expression)


def test_gradients_through_a_spectrum_and_back():
    """The allocator spoils what is freed, so a read of that cannot pass by luck."""
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import assert_same, evaluate
        torch.zeros(1).to("xla")
        for eager in False, True:
            torch_xla.experimental.eager_mode(eager)
            for there, back in ("rfft", "irfft"), ("rfft2", "irfft2"), ("ihfftn", "hfftn"):
                call = f"grad(lambda x: torch.fft.{back}(torch.fft.{there}(x)), T(4, 6))"
                assert_same(evaluate(call, "xla"), evaluate(call, "cpu"))
        """,
        GLIBC_TUNABLES="glibc.malloc.tcache_count=0:glibc.malloc.perturb=165",
    )


def test_an_einsums_gradient_may_be_either_operand_in_eager_mode(eager):
    def gradients(device):
        x, y = (each.to(device).requires_grad_() for each in (data(2, 2), data(2, 2).exp()))
        products = [torch.einsum("ij,jk->ik", x, y) for _ in range(2)]
        return list(map(torch.autograd.grad, products, [(x, y)] * 2, (x.detach(), y.detach())))

    assert_same(gradients("xla"), gradients("cpu"))


@pytest.mark.parametrize("norm", [torch.nn.BatchNorm1d, torch.nn.InstanceNorm1d])
@pytest.mark.parametrize("training", [True, False])
def test_autocast_keeps_the_update_of_bf16_running_statistics(norm, training):
    def statistics(device):
        layer = norm(3, affine=True, track_running_stats=True).to(device).bfloat16()
        x = data(2, 3, 4).to(device, torch.bfloat16)
        with torch.autocast(device, torch.bfloat16):
            (layer.train(training)(x) + layer(x)).sum().backward()
        return [layer.running_mean, layer.running_var]

    assert_same(statistics("xla"), statistics("cpu"), 3e-2)


def test_an_empty_batch_keeps_a_write_to_the_running_statistics():
    call = "m[0].add_(1), F.batch_norm(T(0, 3), m, T(3), training=True), m"
    assert_matches_cpu(f"(lambda m: ({call}))(T(3))")


@pytest.mark.parametrize("mode", ["XLA_USE_BF16", "XLA_DOWNCAST_BF16"])
def test_a_fused_optimizer_counts_past_256_in_bf16(mode):
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        for kind in torch.optim.AdamW, torch.optim.Adagrad:
            weight = torch.nn.Parameter(torch.ones(4).to("xla"))
            weight.grad, optimizer = torch.ones(4).to("xla"), kind([weight], fused=True)
            for _ in range(301):
                optimizer.step()
                torch_xla.sync()
            assert optimizer.state[weight]["step"].item() == 301
        """,
        **{mode: "1"},
    )


@pytest.mark.slow
def test_matches_cpu_without_functionalization():
    run_script(
        """
        import itertools, re, torch, torch_xla_status
        from ops import stock_faults
        from support import assert_same, evaluate
        torch.zeros(1).to("xla")
        # Stock lacks the views that these need in this mode.
        needs_views = re.compile("as_strided[(]|isfinite").search
        for expression in itertools.filterfalse(needs_views, stock_faults.ALL):
            results = (evaluate(expression, d) for d in ("xla", "cpu"))
            assert_same(*results)
        """,
        XLA_DISABLE_FUNCTIONALIZATION="1",
    )


@pytest.mark.parametrize("expression", RIGHT_ON_STOCK)
def test_other_calls_build_the_graph_that_stock_builds(expression):
    def graph():
        return torch_xla._XLAC._get_graph_hash([evaluate(expression, "xla")])

    with torch_xla_status.disabled():
        stock = graph()
    assert graph() == graph() == stock


@pytest.mark.parametrize("rank", [2, 3, 4, 5])
@pytest.mark.parametrize("norm", [torch.nn.LayerNorm(3), torch.nn.GroupNorm(1, 3)])
def test_norms_in_inference_mode_on_an_outside_tensor(norm, rank):
    x = data(*[3] * rank)
    expected, on_xla = norm.cpu()(x), x.to("xla")
    norm.to("xla")
    with torch.inference_mode():
        assert_same(norm(on_xla), expected)


def test_batch_norm_trains_with_0d_statistics_as_stock_does():
    def train(shape, device):
        mean, variance = torch.ones(shape, device=device), torch.ones(shape, device=device)
        output = F.batch_norm(x.to(device), mean, variance, training=True)
        return output, mean.sum(), variance.sum()

    x = data(4, 1)
    assert_same(train([], "xla"), train([1], "cpu"))


def test_views_in_inference_mode_on_an_outside_tensor():
    x = data(2, 3)
    on_xla = x.to("xla")
    with torch.inference_mode():
        assert_same([on_xla.t(), on_xla[0], *on_xla.split(1)], [x.t(), x[0], *x.split(1)])
        assert (on_xla.t() + 1).is_inference()


def test_complex128_keeps_its_imaginary_part_on_the_way_to_the_host():
    z = torch.tensor([1 + 2j, 3 - 4j], dtype=torch.complex128)
    on_xla = z.to("xla")
    assert on_xla[1].item() == 3 - 4j
    assert torch.equal(torch.empty_like(z).copy_(on_xla), z)
    assert_same(torch.fft.fft(on_xla), torch.fft.fft(z))


@pytest.mark.parametrize(
    "expression",
    [
        "T(3, 2).index_put_((V([True, False, True]),), T(2, 2) * 9)",
        "T(3, 2).index_put((torch.tensor([True, False, True]),), T(2, 2), accumulate=True)",
        "T(3, 2).index_put_((V([[True, False], [False, False], [True, True]]),), T(3) * 9)",
        "T(2, 3).index_put_((V([1, 0]), V([True, False, True])), T(2) * 9)",
        "T(3, 2).index_put_((V([False] * 3),), T(0, 2))",
    ],
)
def test_a_write_through_a_mask_keeps_stocks_graph(expression):
    def graph():
        return torch_xla._XLAC._get_xla_tensors_text([evaluate(expression, "xla")])

    with torch_xla_status.disabled():
        stocks = graph()
    assert graph() == stocks
    assert_same(evaluate(expression, "xla"), evaluate(expression, "cpu"))


def test_a_correction_is_one_graph_in_eager_mode(eager):
    x = data(3, 3).to("xla")
    metrics.clear_all()
    x.logsumexp(0)
    assert sum(metrics.counter_value(f"{kind}Compile") or 0 for kind in ("Cached", "Uncached")) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "--xla_cpu_use_xnnpack=false"),
        ("--other", "--other --xla_cpu_use_xnnpack=false"),
        ("--xla_cpu_use_xnnpack=true", "--xla_cpu_use_xnnpack=true"),
    ],
)
def test_xnnpack_is_off_unless_the_user_chose(before, after, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", before)
    flags.avoid_stale_weights()
    assert os.environ["XLA_FLAGS"] == after


def test_the_flag_follows_a_device_that_is_chosen_after_the_import():
    script = """
        import os, torch_xla, torch_xla_status
        def show():
            print("xnnpack=false" in os.environ.get("XLA_FLAGS", ""), end=" ")
        show()
        torch_xla.runtime.set_device_type("CPU")
        show()
        os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_math=false"
        show()
        os.environ["PJRT_DEVICE"] = "OTHER"
        show()
        torch_xla_status.ffi.use_cpu_plugin()
        show()
        """
    assert run_script(script, XLA_FLAGS="", PJRT_DEVICE="OTHER") == "False True True False True "


def test_a_matmul_sees_weights_that_were_updated_in_place():
    """XLA hands this product to XNNPACK, and so gets it wrong, on some processors only."""
    script = """
        import torch, torch_xla, torch_xla_status
        x, weights = torch.ones(64, 768).to("xla"), torch.zeros(768, 768).to("xla")
        results = []
        for step in range(4):
            results.append(x @ weights)
            torch_xla.sync()
            weights += 1
            torch_xla.sync()
        print([each[0, 0].item() for each in results] == [0, 768, 1536, 2304])
        """
    assert run_script(script, XLA_FLAGS="") == "True\n"


def test_empty_tensors_can_be_resized_and_strided():
    assert_matches_cpu(
        "T(1, 0, 5).resize_(1, 0, 5, 1), grad(lambda x: x.as_strided((0, 2), (2, 1)), T(3))"
    )


EDGES = torch.tensor([0.0, -0.0, 1, -1, 0.1, 3, 1e38, -1e38, 1e-30, math.inf, -math.inf, math.nan])


def test_floor_division_is_exactly_cpus():
    left, right = torch.cartesian_prod(EDGES, EDGES).T
    left = torch.cat([left, torch.randn(9999) * 10 ** (torch.rand(9999) * 12), torch.arange(999.0)])
    right = torch.cat([right, torch.randn(9999), torch.full([999], 0.1)])
    actual = (left.to("xla") // right.to("xla")).cpu()
    torch.testing.assert_close(actual, left // right, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("base", [2, 10])
def test_the_logarithm_of_every_power_is_whole(base):
    exponents = torch.arange(-37, 39) * (3 if base == 2 else 1)
    powers = (base ** exponents.double()).float().to("xla")
    assert getattr(powers, f"log{base}")().tolist() == exponents.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("function", [torch.argmax, torch.argmin])
def test_the_index_of_an_extreme_among_edge_values(function, dtype):
    x = torch.cartesian_prod(EDGES, EDGES, EDGES).to(dtype)
    assert_same(function(x.to("xla"), 1), function(x, 1))
    assert_same(function(x.to("xla").T, 0), function(x, 1))


def test_complex_matrices_go_to_the_cpu():
    assert_matches_cpu(
        "[f(V([[1j, 2], [3, 4j]])) for f in (torch.linalg.svdvals, torch.slogdet, torch.logdet)]",
        fallbacks=["aten::_local_scalar_dense"],
    )


def test_a_sparse_embedding_bag():
    bag = "lambda w: F.embedding_bag(V([[1, 2], [1, 0]]), w, sparse=True)"
    expression = f"grad({bag}, T(3, 2))[0].to_dense()"
    assert_same(evaluate(expression, "xla"), evaluate(expression, "cpu"))


def test_one_row_of_pivots_serves_a_batch():
    unpack = "torch.lu_unpack(T(2, 3, 3), V({}, torch.int32))"
    row = [3, 3, 3]
    assert_same(evaluate(unpack.format(row), "xla"), evaluate(unpack.format([row] * 2), "cpu"))


def test_polygamma_in_place():
    assert_matches_cpu("(T(2, 3).abs() + 1)[0].polygamma_(1)")


def test_a_valid_call_that_stock_refuses_goes_to_the_cpu():
    assert_matches_cpu("T(3, dtype=torch.complex64).var()", fallbacks=["aten::var.correction"])
