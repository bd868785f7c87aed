"""A verdict is a function of the call, and reaching it runs nothing but the meta kernel."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_matches_cpu, assert_same, data, error_of, evaluate, lines, run_script
from torch_xla.debug import metrics

import torch_xla_status

pytestmark = pytest.mark.filterwarnings("ignore:Warning only once")


@contextlib.contextmanager
def kernel(op, key, function):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(op, function, key, allow_override=True)
        yield


def switch_off_and_on():
    """Makes the kernels that are registered now the ones that we stand in front of."""
    with torch_xla_status.disabled():
        pass


def test_no_cpu_kernel_is_asked():
    asked = []
    with kernel("tril", "CPU", lambda *args: asked.append(args)):
        data(5, 9).to("xla").tril()
        error_of(data(9).to("xla").tril)
    assert asked == []


def test_stock_never_sees_a_bad_call():
    seen = []
    with (
        torch_xla_status.disabled(),
        kernel("triu", "XLA", lambda x, *_: seen.append(x.dim()) or x + 0),
    ):
        torch_xla_status.enable()
        data(2, 2).to("xla").triu()
        error_of(data(2).to("xla").triu)
    assert seen == [2]


def test_one_calls_failure_is_not_held_against_the_next():
    shapes = [(3,), (2,)]
    x = data(2).to("xla")
    with (
        torch_xla_status.disabled(),
        kernel("asinh", "XLA", lambda x: x.new_ones(shapes.pop(0))),
    ):
        torch_xla_status.enable()
        assert_same(x.asinh(), data(2).asinh())  # The misshapen result is replaced by the CPU's.
        assert_same(x.asinh(), torch.ones(2))


def test_a_changing_number_is_judged_once():
    judged = []
    x = data(13, 7).to("xla")
    with kernel("native_dropout", "Meta", lambda x, p, _: judged.append(p) or (x, x)):
        for step in range(1, 50):
            torch.native_dropout(x, 0.9**step, True)
    assert judged == [0.9]


def test_a_pointwise_op_is_judged_once_for_all_sizes():
    judged = []
    with kernel("isnan", "Meta", lambda x: judged.append(x.shape) or x.bool()):
        for size in range(2, 9):
            data(size, dtype=torch.half).to("xla").isnan()
    assert judged == [(2,)]


def test_the_default_dtype_is_part_of_a_signature():
    for dtype in (torch.float64, torch.float32):
        torch.set_default_dtype(dtype)
        assert_matches_cpu("V([1, 2, 3]).sqrt()")


@pytest.mark.parametrize("size", [4, 300])
def test_size_decides_nothing(size):
    x = f"T({size}, {size})"
    loss = f"F.binary_cross_entropy_with_logits({x}.double(), {x})"
    assert evaluate(loss, "xla").dtype == evaluate(loss, "cpu").dtype


def test_unusual_dtypes_compile_nothing():
    metrics.clear_all()
    data(2, 2).to("xla").tanh().bfloat16() @ data(2, 2).to("xla")
    assert metrics.metric_data("CompileTime") is None


def test_the_random_state_stays():
    x, state = data(7, 11).to("xla").abs(), torch.get_rng_state()
    F.dropout(x.clone().normal_(), 0.3) + torch.multinomial(x, 1)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "expression",
    lines("""
    T(3, 3).var(0, correction=-1), T(3).clone().exponential_() * 0
    torch.normal(T(3).bfloat16(), T(3) * 0), F.interpolate(T(0, 1, 2, 2), 3)
    T(3, 2).index_add(0, L(0), T(0, 2)), T(2, 0).index_add_(1, L(0), T(2, 0))
    torch.linspace(False, True, 5, device=device)
    T(0, 2, dtype=torch.long).softmax(0), torch.addr(T().double(), T(2), T(3))
    """),
)
def test_calls_that_a_meta_kernel_misjudges(expression):
    assert_same(evaluate(expression, "xla"), evaluate(expression, "cpu"))


def test_linear_algebra_into_out():
    run_script(
        """
        import torch, torch_xla_status
        from support import assert_same, data
        torch.zeros(1).to("xla")
        for n in (3, 5, 8, 20):
            a = data(n, n) / n**2 + 2 * torch.eye(n)
            for name, *args in ("inv", a), ("det", a), ("matrix_rank", a), ("solve", a, a):
                function = getattr(torch.linalg, name)
                expected = function(*args)
                out = torch.zeros_like(expected).to("xla")
                options = {"hermitian": True} if name == "matrix_rank" else {}
                function(*(arg.to("xla") for arg in args), **options, out=out)
                assert_same(out, expected)
        """,
        MALLOC_PERTURB_="165",
    )


def test_quantized_weights():
    weight, x = data(2, 4, 3, dtype=torch.int8), data(5, 2, 4)
    product = torch.einsum("scn,...sc->...sn", weight.to("xla"), x.to("xla"))
    assert_same(product, torch.einsum("scn,...sc->...sn", weight.float(), x))


def test_a_kernel_of_another_library_survives_a_switch_and_its_withdrawal():
    x = data(2).to("xla") / 2
    with kernel("erfinv", "XLA", lambda x: x + 1):
        switch_off_and_on()
        assert_same(x.erfinv(), data(2) / 2 + 1)
    assert_same(x.erfinv(), (data(2) / 2).erfinv())


def test_an_error_about_the_step_is_not_sent_to_the_cpu():
    def step(x):
        return x + x if x.dim() == 1 else x * x

    compiled = torch_xla.compile(step, max_different_graphs=1)
    compiled(data(2).to("xla"))
    with pytest.raises(RuntimeError) as caught:
        compiled(data(2, 2).to("xla"))
    assert "Maximum number of different graphs allowed per function exceeded: 1" in str(
        caught.value
    )
    assert not isinstance(caught.value, torch_xla_status.StatusError)


@pytest.mark.parametrize("divisors", [(255, 256), (256, 255)])
def test_a_route_does_not_depend_on_an_earlier_number(divisors):
    rows = "[1]" if divisors[0] == 255 else "1"  # Each order has a signature of its own.
    for divisor in divisors:
        assert_matches_cpu(f"V({rows}, torch.uint8) / {divisor}")


def test_a_step_on_fake_tensors_leaves_the_route_of_real_ones():
    def step():
        weight = torch.nn.Parameter(torch.ones(3, 11, device="xla"))
        weight.grad = torch.ones_like(weight)
        torch._fused_sgd_([weight.data], [weight.grad], [], **options)
        return weight

    options = {"weight_decay": 0, "momentum": 0, "lr": 0.5, "dampening": 0}
    options |= {"nesterov": False, "maximize": False, "is_first_step": False}
    with contextlib.suppress(Exception), torch._subclasses.FakeTensorMode():
        step()
    assert_same(step(), torch.full((3, 11), 0.5))
