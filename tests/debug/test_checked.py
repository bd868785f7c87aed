import gc
import re
import sys
import weakref

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_same, data, error_of, evaluate, here, lines, run_script, table
from torch_xla.debug import metrics

from torch_xla_status import StatusCode, checked

XLAC = torch_xla._XLAC

BAD_VALUES = table("""
F.embedding(V([1, 7, 9]), T(5, 2))
    embedding(): expected every index to be in range [0, 4], got 7
F.embedding_bag(V([[1, 5]]), T(5, 2), mode="sum")
    embedding_bag(): expected every index to be in range [0, 4], got 5
F.embedding_bag(V([[1, 5]]), T(5, 2).requires_grad_())
    embedding_bag(): expected every index to be in range [0, 4], got 5
F.cross_entropy(T(3, 4), V([-100, -2, 1]))
    cross_entropy(): expected `target` to be in range [0, 3] or `ignore_index` (-100), got -2
F.nll_loss(T(1, 2, 1, 1), V([[[2]]]), ignore_index=5)
    nll_loss(): expected `target` to be in range [0, 1] or `ignore_index` (5), got 2
T(2, 3).gather(1, V([[-1]]))
    gather(): expected `index` to be in range [0, 2], got -1
T(2, 3).scatter_(0, V([[2]]), 1.0)
    scatter(): expected `index` to be in range [0, 1], got 2
T(2, 3).index_select(1, V([2**40]))
    index_select(): expected `index` to be in range [0, 2], got 1099511627776
T(2).scatter_add(0, V([2]), T(1))
    scatter_add(): expected `index` to be in range [0, 1], got 2
T(2).scatter_reduce(0, V([2]), T(1), "sum")
    scatter_reduce(): expected `index` to be in range [0, 1], got 2
T(2).index_add(0, V([2]), T(1))
    index_add(): expected `index` to be in range [0, 1], got 2
T(2).index_copy(0, V([2]), T(1))
    index_copy(): expected `index` to be in range [0, 1], got 2
T(2).index_fill(0, V([2]), 1.0)
    index_fill(): expected `index` to be in range [-2, 1], got 2
T(2).index_fill_(0, V([-3]), V(1.0))
    index_fill(): expected `index` to be in range [-2, 1], got -3
T(2).put(V([2]), T(1))
    put_(): expected `index` to be in range [-2, 1], got 2
F.one_hot(V([-1, 1]))
    one_hot(): expected no negative class, got -1
F.max_unpool3d(T(1, 1, 1, 1), L(1, 1, 1, 1) + 8, 2)
    max_unpool3d(): expected `indices` to be in range [0, 7], got 8
torch.searchsorted(T(2), 1.0, sorter=V([0, 2]))
    searchsorted(): expected `sorter` to be in range [0, 1], got 2
V([1, inf]).histc(2)
    histc(): expected finite values when `min` equals `max`, got inf
F.ctc_loss(T(3, 1, 2), V([[1]]), V([4]), V([1]))
    ctc_loss(): expected `input_lengths` to be in range [0, 3], got 4
V([4]).fmod(V([0]))
    fmod(): expected a non-zero integer divisor, got 0 (ZeroDivisionError)
V([4]).div(V([0]), rounding_mode="trunc")
    div(): expected a non-zero integer divisor, got 0 (ZeroDivisionError)
torch.linalg.inv(V([[1.0, 2], [2, 4]]))
    linalg.inv(): expected invertible matrices, but matrix 0 of the batch is not
T(2).bernoulli_(V([0.5, -1.0]))
    bernoulli_(): expected every probability to be in range [0, 1], got -1
torch.normal(T(2), V([1.0, -2.0]))
    normal(): expected `std` to be non-negative, got -2
F.binary_cross_entropy(V([1.5]), V([1.0]))
    binary_cross_entropy(): expected `input` to be in range [0, 1], got 1.5
T(2, 3)[:, V([-3, -4])]
    index(): expected the index of dimension 1 to be in range [-3, 2], got -4
T(2, 3)[[0, 2]]
    index(): expected the index of dimension 0 to be in range [-2, 1], got 2
T(3).index_put((V([3]),), T(1))
    index_put_(): expected the index of dimension 0 to be in range [-3, 2], got 3
T(2, 3).take(V([6]))
    take(): expected `index` to be in range [-6, 5], got 6
F.one_hot(V([3]), 3)
    one_hot(): expected every class to be in range [0, 2], got 3
F.max_unpool1d(T(1, 1), V([[2]]), 2)
    max_unpool1d(): expected `indices` to be in range [0, 1], got 2
V([4, 4]) // V([2, 0])
    floor_divide(): expected a non-zero integer divisor, got 0 (ZeroDivisionError)
V([4, 4]) % V([2, 0])
    remainder(): expected a non-zero integer divisor, got 0 (ZeroDivisionError)
torch.inverse(V([[[1.0, 0], [0, 1]], [[1, 2], [2, 4]]]))
    linalg.inv(): expected invertible matrices, but matrix 1 of the batch is not
torch.cholesky(V([[1.0, 2], [2, 1]]))
    cholesky(): expected positive-definite matrices, but matrix 0 of the batch is not
torch.bernoulli(V([0.5, 1.5]))
    bernoulli(): expected every probability to be in range [0, 1], got 1.5
torch.multinomial(V([0.5, -0.25]), 1)
    multinomial(): expected every probability to be finite and non-negative, got -0.25
torch.multinomial(V([0.0, 0.0]), 1)
    multinomial(): expected each distribution to have a positive sum, got 0
F.binary_cross_entropy(V([0.5]), V([2.0]))
    binary_cross_entropy(): expected `target` to be in range [0, 1], got 2
""")

GOOD_VALUES = lines("""
F.cross_entropy(T(3, 4), V([-100, 3, 0]))
T(2, 3, 4)[V([True, False]), :, V([-4])]
V([4.0]) // V([0.0]), V([4]) / V([0])
T(2, 3).gather(1, L(2, 0))
torch.inverse(V([[1.0, 2], [3, 4]]))
torch.linalg.inv_ex(V([[0.0]]))[0].isfinite()
F.one_hot(V([2, 0]))
""")


@pytest.mark.filterwarnings("ignore:torch.cholesky is deprecated")
@pytest.mark.parametrize(("expression", "message"), BAD_VALUES)
def test_bad_values(expression, message):
    with pytest.raises(Exception) as on_cpu:
        evaluate(expression, "cpu")
    error = error_of(checked()(evaluate), expression, "xla")
    assert str(error) == f"{message}, at <string>:1."
    assert isinstance(error, on_cpu.type)


@pytest.mark.parametrize("expression", GOOD_VALUES)
def test_good_values(expression):
    with checked():
        actual = evaluate(expression, "xla")
    assert_same(actual, evaluate(expression, "cpu"))


@pytest.mark.parametrize("trigger", [torch.Tensor.cpu, lambda _: torch_xla.sync()])
def test_the_first_failure_is_raised_once_with_its_line(trigger):
    x, index = data(3).to("xla"), torch.tensor([5]).to("xla")
    with checked():
        bystander = x * 2
        first = x.index_select(0, index)
        line = here(-1)
        second = x.take(index + 1)
        error = error_of(trigger, first + second)
        assert_same(bystander, data(3) * 2)
    assert error.code == StatusCode.OUT_OF_RANGE
    assert (
        str(error) == f"index_select(): expected `index` to be in range [0, 2], got 5, at {line}."
    )


def test_eager_mode(eager):
    assert error_of(checked()(evaluate), "T(3)[V([3])]", "xla").op == "index"


@pytest.mark.parametrize("nans", [False, True])
def test_a_step_is_one_graph_and_one_read(nans):
    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 3)).to("xla")
    optimizer = torch.optim.AdamW(model.parameters())
    with checked(nans=nans):
        for step in range(8):
            if step == 3:
                metrics.clear_all()
            tokens, labels = torch.randint(9, (5,)).to("xla"), torch.randint(3, (5,)).to("xla")
            optimizer.zero_grad()
            F.cross_entropy(model(tokens), labels).backward()
            optimizer.step()
            torch_xla.sync(wait=True)
    assert not metrics.counter_value("UncachedCompile")
    assert metrics.counter_value("CachedCompile") == 5
    assert metrics.metric_data("TransferFromDeviceTime")[0] == 5


def test_nothing_piles_up_without_a_sync():
    x = data(3).to("xla")

    def live_tensors(steps):
        for _ in range(steps):
            x[torch.tensor([1]).to("xla")].item()
        gc.collect()
        return metrics.counter_value("CreateXlaTensor") - metrics.counter_value("DestroyLtcTensor")

    with checked():
        assert live_tensors(2) == live_tensors(50)


def test_no_graph_changes_outside_the_block():
    def graph():
        return XLAC._get_graph_hash([evaluate("T(3)[V([1])]", "xla")])

    before = graph()
    checked()(graph)()
    assert graph() == before


def test_a_compiled_function_inside_the_block():
    pick = torch.compile(lambda x, index: x[index] + 1, backend="openxla")
    with pytest.warns() as caught, checked(nans=True):
        actual = pick(data(3).to("xla"), torch.tensor([1]).to("xla"))
        torch_xla.sync()
    assert_same(actual, data(3)[1:2] + 1)
    assert [(str(each.message), each.filename) for each in caught] == [
        ("checked() does not see the ops inside `torch.compile`.", __file__)
    ]


@pytest.mark.parametrize("trigger", [torch.Tensor.cpu, lambda _: torch_xla.sync()])
def test_operand_order_gets_its_own_graph(trigger):
    a, b, c = (data(3) + k for k in (1, 2, 3))
    with checked():
        for function in (lambda a, b, c: a * b - c, lambda a, b, c: a * c - b):
            views = [t.to("xla").view(3, 1) for t in (a, b, c)]
            result = function(*views)
            trigger(result)
            assert_same(result, function(a, b, c).view(3, 1))


def broken(x):
    """Returns a tensor whose graph XLA's verifier rejects."""
    xb = torch_xla.core.xla_builder
    mixed = xb.create_computation("mixed", lambda p: p + p.cast("f64"), [xb.tensor_shape(x)])
    return XLAC._xla_user_computation("xla::mixed", [x], mixed)[0]


@pytest.mark.parametrize("nans", [False, True])
def test_a_compile_failure_has_a_line_and_loses_nothing(nans):
    with checked(nans=nans):
        bystander = data(3).to("xla") * 2
        result = broken(bystander + 1).sum().long() // bystander.long()
        error = error_of(torch_xla.sync)
        assert str(error).startswith(f"sync(): XLA could not run user_computation() at {__file__}:")
        assert "hlo verifier" in str(error.__cause__)
        del result
        torch_xla.sync()
    assert_same(bystander, data(3) * 2)


def test_a_failure_at_a_read():
    error = error_of(broken(data(3).to("xla")).cpu)
    assert str(error) == (
        "read(): XLA could not run the pending graph: Seen floating point types of different "
        "precisions, but mixed precision is disallowed.\nFailed after pipeline-start"
    )
    del error
    gc.collect()  # The traceback holds the tensor, which would fail another test's sync.


def test_out_of_memory_names_what_holds_the_most():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import error_of
        class Layer(torch.nn.Module):
            def forward(self, x):
                kept.append(x[:1].expand(2**20, 2**20).sin())
                return x + 1
        def step():
            first = torch.ones(2**21, 2**20, device="xla")
            torch.nn.Sequential(Layer(), Layer(), Layer())(first[0, :1].cos())
            del first
            torch_xla.sync(wait=True)
        kept = []
        error = error_of(torch_xla_status.checked()(step))
        print(isinstance(error, torch.OutOfMemoryError), error, flush=True)
        __import__("os")._exit(0)
        """
    )
    # Python 3.13 also knows the source text of a -c command.
    assert re.sub(r" \(`.*`\)", "", output).splitlines() == [
        f"True sync(): out of memory: the pending graph asked for 4,096.00 GiB ({2**42} bytes).",
        "Before fusion, these hold the most at its peak:",
        "  12.00 TiB in 3 results of sin() at <string>:6, in module *, in step 1",
        "  8 B in 2 results of add() at <string>:7, in module *, in step 1",
        "`profile(run=False)` shows what a step holds, without running out of memory.",
    ]


def test_an_interrupt_is_never_swallowed():
    def interrupt(*_):
        raise KeyboardInterrupt

    def trace(frame, event, arg):
        # A callback of a dying tensor is called from no line of ours.
        if event == "call" and frame.f_back is dropping:
            interrupt()

    unraisable, hook, dropping = [], sys.unraisablehook, sys._getframe()
    with checked(nans=True):
        x = torch.ones(2).to("xla") + 1
        sys.unraisablehook = unraisable.append
        sys.setprofile(trace)
        del x
        sys.setprofile(None)
        sys.unraisablehook = hook
    assert unraisable == []


def test_nested_blocks_keep_no_result_that_the_program_drops():
    x = data(3).to("xla")
    gc.disable()
    try:
        with checked(nans=True), checked(nans=True):
            result = weakref.ref((lambda y: (y.sin(), y)[1])(x.cos()))
            assert result() is None
    finally:
        gc.enable()
