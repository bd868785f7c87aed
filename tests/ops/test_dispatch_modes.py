"""What a `__torch_dispatch__` raises below our kernels reaches its caller as it is."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, data
from torch.utils._python_dispatch import TorchDispatchMode


class Stopped(Exception):
    pass


class Stopping(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        raise Stopped("by the mode")


@pytest.mark.parametrize(
    "call",
    [
        lambda x, ids: F.one_hot(ids),
        lambda x, ids: F.embedding_bag(ids, x, ids),
        lambda x, ids: F.layer_norm(x, [3]),
        lambda x, ids: F.max_pool1d(x, 2),
        lambda x, ids: torch.einsum("ab,bc->a", x, x),
        lambda x, ids: x.add_(1),
    ],
)
def test_a_modes_own_exception_passes(call):
    x, ids = data(3, 3).to("xla"), torch.tensor([0, 1]).to("xla")
    with pytest.raises(Stopped) as caught, Stopping():
        call(x, ids)
    assert str(caught.value) == "by the mode"


def test_torch_compile_breaks_its_graph_at_a_size_that_needs_values():
    ids = torch.tensor([2, 0, 1])
    compiled = torch.compile(lambda ids: F.one_hot(ids) * 2, backend="openxla")
    assert_same(compiled(ids.to("xla")), F.one_hot(ids) * 2)
