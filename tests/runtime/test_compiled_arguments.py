"""Arguments of torch.compile's functions that have something in common."""

import pytest
import torch
from support import assert_same, data
from torch_xla.debug import metrics


def assert_like_cpu(function, calls, backend="openxla"):
    """`calls` takes the function and a device."""
    torch._dynamo.reset()
    assert_same(calls(torch.compile(function, backend=backend), "xla"), calls(function, "cpu"))


@pytest.mark.parametrize("backend", ["openxla", "openxla_eval"])
def test_numbers_that_are_equal_at_first(backend):
    def calls(function, device):
        pairs = [(0.5, 0.5), (0.25, 3.0), (1.0, 0.0)]
        x = data(3).to(device)
        return [function(x, *(torch.tensor(n, device=device) for n in pair)) for pair in pairs]

    assert_like_cpu(lambda x, a, b: (x * a + 0.5) * b, calls, backend)


@pytest.mark.parametrize("alias", [torch.detach, lambda x: x.data, lambda x: x[:], lambda x: x])
def test_tensors_that_share_a_buffer_at_first(alias):
    def calls(function, device):
        x, y = data(3).to(device), data(3).exp().to(device)
        return [function(x, alias(x)), function(x, y), function(y, x)]

    assert_like_cpu(lambda a, b: a - 2 * b, calls)


def test_a_number_that_is_updated():
    def calls(function, device):
        count, x = torch.tensor(2.0, device=device), data(3).to(device)
        return [*(function(count, x) for _ in range(3)), count]

    assert_like_cpu(lambda count, x: x * count.add_(2.0), calls)


def write_and_read(a, b):
    a.add_(1)
    return b * 2


@pytest.mark.parametrize("overlaps", [(True, False, True), (False, True, False)])
def test_a_write_to_one_of_two_views(overlaps):
    def calls(function, device):
        x, y = data(6).to(device), data(6).to(device)
        return [*(function(x[:4], (x if each else y)[2:]) for each in overlaps), x, y]

    assert_like_cpu(write_and_read, calls)


def test_views_that_are_only_read_stay_compiled():
    def calls(function, device):
        x, total = data(6).to(device), data(4).to(device)
        return function(total, x[:4], x[2:])

    metrics.clear_all()
    assert_like_cpu(lambda total, a, b: total.add_(a * b) * 2, calls)
    assert metrics.metric_data("RunCachedGraphInputData")[0] == 1
