"""Tests for the stand-in accelerator. test_modes.py runs them in a process of their own."""

import random
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from ops import stock_fallbacks, stock_faults, test_op_errors, test_pool_values
from support import (
    assert_fails_like_cpu,
    assert_matches_cpu,
    assert_same,
    data,
    error_of,
    evaluate,
    lines,
)
from torch_xla.debug import metrics
from torch_xla.experimental.stablehlo_custom_call import stablehlo_custom_call

import torch_xla_status
from runtime import accelerator_values, test_modes
from torch_xla_status._debug.comparing import tolerance


def graph_of(expression):
    return torch_xla._XLAC._get_graph_hash([evaluate(expression, "xla")])


def stocks_graph_of(expression):
    with torch_xla_status.disabled():
        return graph_of(expression)


def test_the_device_is_an_accelerator_that_downcasts():
    assert torch_xla._XLAC._xla_real_devices(None)[0] == "NEURON:0"
    assert torch_xla_status._C.current_target().name == "NEURON"
    x = data(2, dtype=torch.float64).to("xla")
    assert torch_xla._XLAC._xla_op_tensor_shape(x, "")["type"] == "f32"


def test_a_network():
    test_modes.check()


@pytest.mark.parametrize("seed", range(60))
def test_pooling_is_right(seed):
    function, x = test_pool_values.draw_case(random.Random(seed))
    metrics.clear_counters()
    x, derivatives = x.float(), test_pool_values.derivatives
    assert_same(derivatives(function, x.to("xla"), 2), derivatives(function, x, 2))
    assert metrics.executed_fallback_ops() == []


@pytest.mark.parametrize("expression", accelerator_values.POOLING)
@pytest.mark.parametrize("values", [[0, 1], [-inf] * 5 + [1], [0, 1, 2, 3, inf, nan]], ids=str)
def test_gradients_go_to_the_first_maximum_or_the_last_nan(expression, values):
    x = torch.tensor(random.Random(0).choices(values, k=2 * 3 * 8 * 9)).float().view(2, 3, 8, 9)
    case = f"both(lambda x: {expression}, x.to(device))"
    assert_same(evaluate(case, "xla", x=x), evaluate(case, "cpu", x=x))


def test_a_compiled_backward_does_too():
    def pools(x):
        return F.max_pool2d(x, 3, 2, 1).sum() + F.max_pool3d(x, 2).sum()

    x = evaluate("(T(1, 2, 6, 6) + 3).log().floor()", "cpu")
    leaves = [x.to(device).requires_grad_() for device in ("xla", "cpu")]
    torch.compile(pools, backend="openxla")(leaves[0]).backward()
    pools(leaves[1]).backward()
    assert_same(leaves[0].grad, leaves[1].grad)


@pytest.mark.parametrize("expression", accelerator_values.OTHERS + test_pool_values.KNOWN_FAULTS)
def test_an_accelerators_own_forms_are_right(expression):
    assert_matches_cpu(expression)


def test_long_division_is_exact():
    magnitudes = torch.randint(2**63 - 1, (2, 20000)) >> torch.randint(63, (2, 20000))
    a, b = magnitudes * (torch.randint(2, (2, 20000)) * 2 - 1)
    b = b.masked_fill(b == 0, -(2**63))
    multiples = a.div(b, rounding_mode="trunc") * b
    a = torch.stack([a, multiples, multiples - 1, torch.full_like(a, -(2**63) + 1)])
    for mode in "floor", "trunc":
        expected = a.div(b, rounding_mode=mode)
        assert_same(a.to("xla").div(b.to("xla"), rounding_mode=mode), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("rate", [0.001, 0.01, 0.1, 0.3, 0.5, 0.9])
def test_narrow_dropout_has_its_rate(rate, dtype):
    count = 1 << 22
    torch_xla.manual_seed(0)
    dropped = F.dropout(torch.ones(count, dtype=dtype, device="xla"), rate) == 0
    deviation = (rate * (1 - rate) / count) ** 0.5
    assert abs(dropped.cpu().sum().item() / count - rate) < 4 * deviation + 2e-3 * rate


def test_an_infinity_stays_in_its_own_expert():
    left, right = torch.ones(8, 32).bfloat16(), torch.ones(32, 8).bfloat16()
    left[0, 20] = inf
    ends = torch.tensor([9, 9, 30, 32], dtype=torch.int32)
    spans = zip([0, *ends], ends, strict=False)
    expected = torch.stack([left[:, start:end] @ right[start:end] for start, end in spans])
    assert_same(torch._grouped_mm(*(t.to("xla") for t in (left, right, ends))), expected)


@pytest.mark.parametrize("expression", stock_faults.ON_EVERY_DEVICE)
def test_corrections_are_right(expression):
    assert_same(evaluate(expression, "xla"), evaluate(expression, "cpu"), at_least=1e-4)


@pytest.mark.parametrize("expression", stock_fallbacks.ON_EVERY_DEVICE)
def test_lowerings_stay_on_the_device(expression):
    assert_matches_cpu(expression)


@pytest.mark.parametrize(("expression", "message"), test_op_errors.CHECKED + test_op_errors.GUARDED)
def test_errors_are_the_same(expression, message):
    assert_fails_like_cpu(expression, message)


@pytest.mark.parametrize(
    ("expression", "keeps_stock"),
    [
        ("F.max_pool2d(T(1, 2, 8, 8), 3, 2, 1)", True),
        ("grad(lambda x: F.avg_pool2d(x, 5), T(1, 2, 10, 10))[0]", True),
        ("T(2, 4).masked_scatter(T(2, 4) > 0, T(5)).roll(1, 1)", True),
        ("L(9).cumsum(0) % 3", True),
        ("grad(lambda x: F.relu6(x).detach().maximum(x.relu()).clamp(-1, 1), T(4))[0]", True),
        ("F.interpolate(T(1, 1, 9, 9), 33, mode='bilinear')", True),
        ("grad(lambda x: F.interpolate(x, scale_factor=2.0), T(1, 1, 4, 4))[0]", True),
        ("F.max_pool2d(T(1, 2, 8, 8), 2, dilation=2)", False),
        ("F.avg_pool2d(T(1, 2, 8, 8), 2, divisor_override=3)", False),
    ],
)
def test_the_lowerings_that_stock_gets_right_are_kept(expression, keeps_stock):
    assert (graph_of(expression) == stocks_graph_of(expression)) == keeps_stock


@pytest.mark.parametrize("pool", ["F.avg_pool2d({}, 8)", "F.adaptive_avg_pool2d({}, 2)"])
def test_a_narrow_average_is_stocks_in_f32(pool):
    x = "T(1, 2, 16, 16, dtype=torch.bfloat16)"
    assert graph_of(pool.format(x)) == stocks_graph_of(pool.format(f"{x}.float()") + ".bfloat16()")
    backward = f"grad(lambda x: {pool.format('x')}, {x})[0]"
    assert "xla::avg_pool" not in torch_xla._XLAC._get_xla_tensors_text([evaluate(backward, "xla")])
    assert_same(evaluate(backward, "xla"), evaluate(backward, "cpu"))


@pytest.mark.parametrize("dtype", ["torch.float64", "torch.int16"])
@pytest.mark.parametrize(
    "expression",
    lines("""
    F.max_pool2d({}, 2, return_indices=True)
    F.max_pool2d({}, 2, dilation=2)
    F.adaptive_max_pool2d({}, 3)
    {}.roll(1, 1).amax()
    """),
)
def test_logical_dtypes_survive_a_downcast(expression, dtype):
    actual = evaluate(expression.format(f"(T(1, 4, 4) * 4).to({dtype})"), "xla")
    expected = evaluate(expression.format("(T(1, 4, 4) * 4)"), "cpu")
    convert = torch.utils._pytree.tree_map
    assert_same(
        actual, convert(lambda t: t.to(eval(dtype)) if t.is_floating_point() else t, expected)
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.int16])
def test_a_custom_call_keeps_its_logical_dtype(dtype):
    x = data(3, dtype=dtype)
    assert_same(stablehlo_custom_call([x.to("xla")], "Sharding", [[3]], [dtype]), x)


def test_a_singular_matrix_is_found_without_a_matmul():
    regular, singular = (torch.tensor([[1, 2], [2, x]]).to("xla") for x in (4.01, 4.0))
    with torch_xla_status.checked():
        metrics.clear_counters()
        regular.inverse()
    assert not {"xla::mm", "xla::bmm"} & set(metrics.counter_names())
    assert error_of(torch_xla_status.checked()(singular.inverse)).op == "linalg.inv"


def test_compare_allows_for_the_matmul_precision():
    values = [data(2, 2)]
    assert tolerance.epsilon("addmm", values) == 2**-7
    assert tolerance.epsilon("add", values) == 2**-23
    assert tolerance.epsilon("add", [data(2, dtype=torch.float64)]) == 2**-23


def test_an_average_of_doubles():
    x = data(1, 4, 4, dtype=torch.float64)
    assert_same(*(F.avg_pool2d(t, 2, divisor_override=2) for t in (x.to("xla"), x)))
