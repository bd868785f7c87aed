"""When a call that could be lowered goes to the CPU after all. See csrc/dispatch/cuts.h."""

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_same, data, error_of, evaluate, lines
from torch_xla.debug import metrics

from torch_xla_status import StatusCode


@pytest.fixture(autouse=True)
def no_history():
    torch_xla.sync()
    metrics.clear_counters()


def cuts(op):
    return metrics.counter_value(f"aten::{op}") or 0


def resized(image):
    return F.interpolate(image, (4, 4), mode="bicubic")


def test_a_server_that_reads_each_answer_is_not_cut():
    for _ in range(30):
        data(50).to("xla").histc(4, -9, 9).cpu()
    assert cuts("histc") == 0


def test_ever_new_shapes_stop_compiling():
    for height in range(5, 25):
        if height == 15:
            metrics.clear_counters()
        assert_same(
            resized(data(1, 1, height, 6).to("xla")) * 2, resized(data(1, 1, height, 6)) * 2
        )
    assert (cuts("upsample_bicubic2d"), metrics.counter_value("UncachedCompile")) == (10, None)


def test_a_second_pass_over_the_same_shapes_compiles_nothing():
    for _ in range(2):
        metrics.clear_counters()
        for height in range(25, 35):
            resized(data(1, 1, height, 6).to("xla") / 3).sum().item()
    assert (cuts("upsample_bicubic2d"), metrics.counter_value("UncachedCompile")) == (6, None)


def test_a_cut_that_would_spare_no_compile_is_not_made():
    for height in range(5, 15):
        image = data(1, 1, height, 6).to("xla") * 3
        F.interpolate(image, scale_factor=2, mode="bicubic").sum().item()
    assert cuts("upsample_bicubic2d") == 0


def test_the_levels_of_one_step_are_not_shapes_that_change():
    for _ in range(3):
        sum(resized(data(1, 1, height, 6).to("xla")) for height in range(5, 15)).sum().item()
    assert cuts("upsample_bicubic2d") == 0


@pytest.mark.parametrize(("depth", "expected"), [(1, 19), (20, 0)])
def test_a_cat_that_grows_is_cut_unless_its_part_is_a_models_work(depth, expected):
    def joined(device):
        results = data(2, depth).to(device)
        for turn in range(20):
            torch_xla.sync()
            part = (data(2, depth) + turn).to(device)
            for _ in range(depth):
                part = part.sin()
            results = torch.cat([results, part])
        return results

    assert_same(joined("xla"), joined("cpu"))
    assert cuts("cat") == expected


def test_a_deep_training_step_is_one_graph():
    weight = data(1, 1, 4, 4).to("xla").requires_grad_()
    for _ in range(3):
        x = weight
        for _ in range(40):
            x = F.interpolate(x.sin(), 6, mode="bicubic")
        x.sum().backward()
        torch_xla.sync()
    assert metrics.executed_fallback_ops() == []


def test_training_on_ever_new_shapes_is_not_cut():
    weight = torch.ones(1).to("xla").requires_grad_()
    for height in range(5, 15):
        resized((data(1, 1, height, 6).to("xla") * weight).tanh()).sum().backward()
        torch_xla.sync()
    assert metrics.executed_fallback_ops() == []


@pytest.mark.parametrize(
    "wrap",
    [
        lambda function: torch_xla.compile(function, full_graph=True),
        lambda function: torch.compile(function, backend="openxla", dynamic=False),
    ],
)
def test_a_compiled_function_is_never_cut(wrap):
    def total(x):
        turns = 20 if x.shape[2] == 5 else 2  # Many calls, and then new shapes.
        return sum(resized(x[:, :, turn % 3 :] * turn) for turn in range(turns))

    torch._dynamo.reset()
    compiled = wrap(total)
    for height in range(5, 11):
        assert_same(compiled(data(1, 1, height, 6).to("xla")), total(data(1, 1, height, 6)), 1e-3)
    assert metrics.executed_fallback_ops() == []


@pytest.mark.parametrize(
    "case",
    lines("""
    F.adaptive_avg_pool2d(T(2, 7, 7), 10**6); adaptive_avg_pool2d f32[2,1000000,1000000] 7451
    F.interpolate(T(1, 2, 8, 8), 10**6, mode="bicubic"); interpolate f32[1,2,1000000,1000000] 7451
    T(3).histc(2**40, 0, 1); histc f32[1099511627776] 4096
    """),
)
def test_an_absurd_size_is_refused_at_the_call_and_loses_no_tensor(case):
    expression, _, expected = case.partition("; ")
    op, shape, size = expected.split()
    kept = data(2).to("xla") + 1
    error = error_of(evaluate, expression, "xla")
    assert str(error) == (
        f"{op}(): expected a result that fits in memory, got {shape}, which takes {size} GiB."
    )
    assert isinstance(error, RuntimeError) and error.code == StatusCode.RESOURCE_EXHAUSTED
    torch_xla.sync()
    assert_same(kept, data(2) + 1)
