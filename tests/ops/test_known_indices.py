"""Ids and labels that came from the host are checked at the call."""

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_fails_like_cpu, assert_matches_cpu, data, error_of, evaluate, lines
from torch_xla.debug import metrics
from torch_xla.distributed.parallel_loader import MpDeviceLoader

from torch_xla_status import disabled

ROW = "embedding(): expected every index to be in range [0, 7], got 8."
LABEL = "expected `target` to be in range [0, 2] or `ignore_index` (-100), got 3."


def embedding(indices):
    return F.embedding(indices, data(8, 2).to(indices.device))


@pytest.mark.parametrize(
    "indices",
    lines("""
    V([[1, 8]])
    V(8)
    torch.tensor([1, 8], device=device)
    V([[9, 8], [1, 2]])[:, 1:].reshape(-1)
    V([[9, 8], [1, 2]]).t().contiguous()[1].detach().clone()
    V([[9, 1, 8, 2]]).chunk(2, 1)[1].expand(3, 2).flatten()
    V([[9], [8]]).unbind()[1].squeeze().unsqueeze(0)
    F.pad(V([1, 2]), (0, 1), value=8)
    F.pad(V([9, 8]), (-1, 1))
    F.pad(V([[1, 8]]), (0, 1), "replicate")[:, 2]
    V([8, 9]).roll(1).flip(0).repeat(2)[2]
    torch.cat([L(2) + 1, V([8])])
    V([8], torch.uint8).long().int()
    V([1.0, 8.0]).long()
    torch.tensor([8], dtype=torch.int16).to(device, torch.int64)
    L(2, 2).copy_(torch.tensor([1, 8]))
    L(2).copy_(V([1, 8]))
    """),
)
def test_a_bad_id(indices):
    assert_fails_like_cpu(f"F.embedding({indices}, T(8, 2))", ROW)


@pytest.mark.parametrize(
    "indices",
    lines("""
    V([1, 8])[:1]
    V([[1, 8]]).t()[0]
    F.pad(V([8, 1]), (-1, 0))
    V([1, 8]).clamp(max=7)
    V([1, 8]).clamp_(max=7)
    V([1, 257]).byte().long()
    V([1, 8]).bool().long()
    V([1, 8]).copy_(torch.tensor([1, 2]))
    V([1, 8]).copy_(L(2) + 1)
    V([1, 8]).set_(V([1, 2]))
    V([1, 8]).zero_()
    (lambda x: (x.__setitem__(1, 0), x)[1])(V([1, 8]))
    (lambda x: (x[1:].copy_(torch.tensor([2])), x)[1])(V([1, 8]))
    (lambda x: (x[1:], x.fill_(2))[0])(V([1, 8]))
    (lambda x: (x.data.copy_(L(2) + 1), x)[1])(V([1, 8]))
    (lambda x: (x.detach().copy_(L(2) + 1), x)[1])(V([1, 8]))
    (lambda x: (torch.add(L(2), 1, out=x), x)[1])(V([1, 8]))
    """),
)
def test_a_bad_value_that_is_gone(indices):
    assert_matches_cpu(f"F.embedding({indices}, T(8, 2))")


@pytest.mark.parametrize(
    ("call", "op"),
    [
        ("F.cross_entropy(T(2, 3), V([[0, 1, 3]])[:, 1:].reshape(-1))", "cross_entropy"),
        ("F.cross_entropy(T(1, 3, 2), V([[-100, 3]]), label_smoothing=0.1)", "cross_entropy"),
        ("F.nll_loss(T(1, 3, 1, 2), V([[[0, 3]]]))", "nll_loss"),
        ("F.nll_loss(T(3), V(3))", "nll_loss"),
    ],
)
def test_a_bad_label(call, op):
    assert_fails_like_cpu(call, f"{op}(): {LABEL}")


def test_a_bag():
    error = error_of(evaluate, "F.embedding_bag(V([[1, 8]]), T(8, 2))", "xla")
    assert (str(error), isinstance(error, IndexError)) == (ROW.replace("g()", "g_bag()"), True)


def test_a_bag_ignores_padding_past_its_last_offset():
    bag = "F.embedding_bag(V([0, 1, 8]), T(8, 2), V([0, 2]), mode='sum', include_last_offset=True)"
    assert torch.equal(evaluate(bag, "xla").cpu(), data(8, 2)[:2].sum(0, keepdim=True))


def test_a_table_with_no_rows():
    message = "embedding(): expected `weight` to have rows, got f32[0,2]."
    assert_fails_like_cpu("F.embedding(L(1), T(0, 2))", message)


def test_an_ignored_label():
    assert_matches_cpu("F.cross_entropy(T(2, 3), V([255, 1]), ignore_index=255)")


@pytest.mark.parametrize(
    "call", ["F.embedding(V([-1]), T(8, 2))", "F.cross_entropy(T(2, 3), V([-1, 1]))"]
)
def test_negative_padding_is_stocks(call):
    with disabled():
        stock = evaluate(call, "xla").cpu()
    assert torch.equal(evaluate(call, "xla").cpu(), stock)


def test_the_values_are_those_that_were_moved():
    host = torch.tensor([1, 2])
    good = host.to("xla")
    host[0] = 8
    bad = host.to("xla")
    host[0] = 1
    torch_xla.sync()
    assert embedding(good).shape == (2, 2)
    assert str(error_of(embedding, bad)) == ROW


def test_a_collective_that_writes_in_place():
    indices = torch.tensor([8]).to("xla")
    torch_xla._XLAC._xla_all_reduce_inplace("sum", [indices.detach()], 0.0, [], True)
    assert embedding(indices).shape == (1, 2)


def test_a_device_loader():
    batches = [{"ids": torch.tensor([[1, 2]])}, {"ids": torch.tensor([[1, 8]])}]
    good, bad = (batch["ids"] for batch in MpDeviceLoader(batches, torch_xla.device()))
    assert embedding(good).shape == (1, 2, 2)
    assert str(error_of(embedding, bad)) == ROW


def test_nothing_runs_or_is_read():
    metrics.clear_all()
    error_of(embedding, torch.tensor([1, 8]).to("xla")[1:])
    embedding(torch.tensor([1, 8]).to("xla")[:1])
    assert not {"ExecuteTime", "TransferFromDeviceTime"} & set(metrics.metric_names())


def test_large_uploads_leave_room_for_a_batch():
    def is_checked(indices):
        try:
            embedding(indices[:1])
        except IndexError:
            return True
        return False

    large = [torch.full([1 << 22], 8).to("xla") for _ in range(6)]  # 32 MiB each.
    assert is_checked(torch.tensor([8]).to("xla")) and sum(map(is_checked, large)) in (2, 3)
    large.clear()
    assert is_checked(torch.full([1 << 22], 8).to("xla"))
