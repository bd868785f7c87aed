"""explain() inside libraries, on a loop's habits, and as a guard."""

import os
import threading

import pytest
import torch
import torch_xla
import torchvision
import transformers
from support import assert_same, data, error_of, here
from torch import nn

from torch_xla_status import explain


def kinds(report):
    return [(each.kind, each.op, each.count) for each in report.findings]


def test_a_cause_in_a_library_has_its_line_and_its_argument():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=9, num_hidden_layers=1, **sizes)
    model = transformers.LlamaModel(config).to("xla")
    with explain() as report, torch.no_grad():
        for length in (3, 3, 3, 5):
            tokens = torch.ones(1, length, dtype=torch.long).to("xla")
            result = model(tokens, attention_mask=tokens * 1)
            torch_xla.sync()
    del result
    found = {each.kind: each for each in report.findings}
    assert os.path.basename(found["read"].library_file) == "masking_utils.py"
    assert found["read"].file == __file__ and " via masking_utils.py:" in str(report)
    assert found["recompile"].detail == "`input_ids` went from int64[1, 3] to int64[1, 5]"


def test_another_librarys_fallback():
    x, boxes = data(1, 1, 8, 8).to("xla"), torch.tensor([[0.0, 1, 1, 6, 6]]).to("xla")
    with explain() as report:
        torchvision.ops.roi_pool(x, boxes, 2)
    assert kinds(report) == [("fallback", "roi_pool", 1)]


@pytest.mark.parametrize(
    ("switch", "every", "expected"),
    [
        ("0", 4, []),
        ("0", 60, [("no sync", "step", 12)]),
        ("1", 1, []),
        ("1", 60, [("no sync", "sync", 11)]),
    ],
)
def test_steps_with_no_sync(monkeypatch, switch, every, expected):
    monkeypatch.setenv("TORCH_XLA_STATUS_AUTO_SYNC", switch)
    weight = nn.Parameter(data(2).to("xla"))
    optimizer = torch.optim.SGD([weight], 0.1)
    with explain() as report:
        for step in range(1, 13):
            weight.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % every == 0:
                torch_xla.sync()
    assert kinds(report) == expected


@pytest.mark.parametrize(("size", "expected"), [(1 << 20, []), (1 << 22, [("upload", "to", 5)])])
def test_a_large_upload_at_every_step(size, expected):
    table = torch.ones(size)
    with explain() as report:
        table.to("xla")
        for _ in range(5):
            total = table.to("xla").sum()
            torch_xla.sync()
    assert total.item() == size and kinds(report) == expected
    for each in report.findings:
        assert here(-4).startswith(f"{each.file}:{each.line} ")
        assert each.detail == "16.00 MiB went to the device at each step"


def step(length):
    result = data(length).to("xla").exp()
    torch_xla.sync()
    return result


@pytest.mark.parametrize("cache", ["cold", "warm"])
def test_strict_refuses_a_new_graph_at_its_line(cache):
    torch_xla.sync()
    with explain(strict_after=2):
        for length in (3, 41, 3, 41):
            step(length)
        error = error_of(step, 43)
        assert_same(data(3).to("xla"), data(3))
    assert str(error).startswith(
        "explain(): expected no new graph after the first 2 graphs, but one came: an input of to() "
        f"went from float32[41] to float32[43], at {__file__}:{step.__code__.co_firstlineno + 1} "
    )
    assert_same(step(43), data(43).exp())


def test_strict_refuses_a_fallback_in_a_thread_that_starts_inside():
    x, errors = data(3).to("xla"), []

    def work():
        errors.append(error_of(lambda: x.median()))

    with explain(strict_after=0):
        (thread := threading.Thread(target=work)).start()
        thread.join()
    assert list(map(str, errors)) == [
        "explain(): expected no fallback after the first 0 graphs, "
        f"but median() runs on the CPU, at {here(-7)}."
    ]


def test_strict_after_is_a_count():
    assert str(error_of(explain(strict_after=-1).__enter__)) == (
        "explain(): expected `strict_after` to be in range [0, 65536], got -1."
    )
