import gc
import pickle
import re
import sys
import traceback
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from accelerate.utils.memory import should_reduce_batch_size
from support import data, error_of, python, run_script

from torch_xla_status import StatusCode, StatusError
from torch_xla_status._errors import classifier
from torch_xla_status._errors.classifier import ADVICE, execution_error
from torch_xla_status._install import callbacks

MESSAGE = "avg_pool3d(): expected argument kernel_size [2, 2] (size: 2) to have size of 3."
ROOT = Path(__file__).parents[2]


def short_kernel():
    return error_of(F.avg_pool3d, data(1, 1, 4, 4, 4).to("xla"), [2, 2], [], [0])


def test_fields():
    error = short_kernel()
    assert type(error) is StatusError
    assert (error.code, error.op) == (StatusCode.INVALID_ARGUMENT, "avg_pool3d")
    assert str(error) == error.message == MESSAGE
    assert [frame.function for frame in error.trace] == [
        "CheckPoolNdInputHasSize",
        "FillAndCheckPoolNdInputs",
        "avg_pool_nd",
        "avg_pool3d",
    ]


def test_the_trace_points_at_real_lines():
    for frame in short_kernel().trace:
        source = (ROOT / frame.file).read_text().splitlines()
        assert frame.file.startswith("csrc/")
        assert "TXS_" in source[frame.line - 1]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 prints no notes")
def test_the_traceback_ends_with_the_trace():
    error = short_kernel()
    origin, *callers = error.trace
    assert "".join(traceback.format_exception_only(error)) == (
        f"torch_xla_status.StatusError: {MESSAGE}\n"
        "Status Propagation Trace:\n"
        f"    From: CheckPoolNdInputHasSize at {origin.file}:{origin.line} (error: {MESSAGE})\n"
        + "".join(f"    From: {f.function} at {f.file}:{f.line}\n" for f in callers)
    )


def test_cpp_stack_traces():
    code = "import torch, torch_xla_status; torch.roll(torch.ones(2).to('xla'), [])"
    printed = python("-c", code, TORCH_SHOW_CPP_STACKTRACES="1").stderr
    message = re.escape("roll(): expected `shifts` to have at least 1 element.")
    assert re.search(
        rf"StatusError: {message}\n\nStatus Propagation Trace:\n"
        rf"    From: CheckRollShiftsRequired at \S+ \(error: {message}\)\n    From: roll at \S+\n\n"
        r"Exception raised from CheckRollShiftsRequired at \S+ \(most recent call first\):\n.+",
        printed,
    )
    assert printed.count("Status Propagation Trace") == 1


def test_pickling_keeps_everything():
    error = error_of(torch.roll, data(2).to("xla"), 1, 4)
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, IndexError)
    assert (type(copy), copy.args, vars(copy)) == (type(error), error.args, vars(error))


def test_an_error_in_a_loaders_worker_reaches_the_loop():
    output = run_script(
        """
        import torch, torch_xla_status
        def collate(_):
            return torch.ones(2).to("xla").roll(1, 4)
        try:
            list(torch.utils.data.DataLoader([0], num_workers=1, collate_fn=collate, timeout=100))
        except IndexError as error:
            print(isinstance(error, torch_xla_status.StatusError), "got 4." in str(error))
        """
    )
    assert output == "True True\n"


def test_an_error_crosses_launch(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import torch, torch_xla, torch_xla_status\n"
        "def work(index):\n"
        "    torch.ones(2).to('xla').roll(1, 4)\n"
        "if __name__ == '__main__':\n"
        "    try:\n"
        "        torch_xla.launch(work)\n"
        "    except torch_xla_status.StatusError as error:\n"
        "        print(isinstance(error, IndexError), error)\n"
    )
    assert python(script).stdout == (
        "True roll(): expected `dims` to be in range [-1, 0] for f32[2], got 4.\n"
    )


def test_errors_leave_nothing_behind():
    x = data(2).to("xla")
    references = sys.getrefcount(x), x._use_count()
    for _ in range(100):
        error_of(torch.roll, x, [])
    gc.collect()
    assert (sys.getrefcount(x), x._use_count()) == references


def test_cpu_errors_are_untouched():
    output = run_script(
        """
        import torch, torch_xla_status
        try:
            torch.roll(torch.ones(2), [])
        except RuntimeError as error:
            print(type(error).__name__, error)
        """
    )
    assert output == "RuntimeError `shifts` required\n"


@pytest.mark.parametrize(
    "text",
    [
        "XLA:TPU compile permanent error. Ran out of memory in memory space hbm. Used 31.40G of "
        "7.48G hbm. Exceeded hbm capacity by 23.92G.\nTotal hbm usage >= 31.92G",
        "Error allocating device buffer: Attempting to allocate 196.00M. That was not possible. "
        "There are 12.41M free.",
        "Error loading program: Attempting to reserve 9.9G at the bottom of memory. That was not "
        "possible.",
        "Aborting compilation early because it's unlikely to have enough memory. Requires 9.9G.",
        "Allocation (size=34359738368) would exceed memory (size=17179869184).",
    ],
)
def test_an_accelerators_out_of_memory_keeps_its_figures(text):
    error = execution_error("sync", RuntimeError(text))
    assert error.code == StatusCode.RESOURCE_EXHAUSTED
    assert str(error) == f"sync(): XLA could not run the pending graph: {text}\n{ADVICE}"
    assert isinstance(pickle.loads(pickle.dumps(error)), torch.OutOfMemoryError)
    assert should_reduce_batch_size(error)


def test_accelerate_finds_a_batch_that_fits():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from accelerate import find_executable_batch_size
        model = torch.nn.Linear(4, 1, bias=False).to("xla")
        optimizer, before = torch.optim.SGD(model.parameters(), 1.0), model.weight.cpu()
        @find_executable_batch_size(starting_batch_size=3)
        def train(size):
            optimizer.zero_grad()
            x = torch.ones(2**(1 if size == 1 else 38 + size), 4, device="xla")
            (loss := model(x)).mean().backward()
            optimizer.step()
            torch_xla.sync()
            return size
        print(train(), (before - model.weight.cpu()).round(decimals=4).tolist())
        """
    )
    assert output == "1 [[1.0, 1.0, 1.0, 1.0]]\n"


def test_an_op_that_finds_the_device_full_raises_the_same(monkeypatch):
    def fail(*args):
        raise failure

    failure = ValueError("RESOURCE_EXHAUSTED: Error allocating device buffer: 2.00G.")
    monkeypatch.setattr(classifier, "_KERNEL_CODE", {*classifier._KERNEL_CODE, "runtime"})
    monkeypatch.setattr(callbacks, "build_node", fail)
    error = error_of(torch.max_pool2d, torch.ones(1, 1, 31, 37).to("xla"), 2)
    assert isinstance(error, torch.OutOfMemoryError) and error.__cause__ is failure
    assert str(error) == (
        f"max_pool2d(): XLA could not run the op: Error allocating device buffer: 2.00G.\n{ADVICE}"
    )


def test_a_failed_condition_stays_if_it_is_all_that_stock_said():
    text = "Error while lowering: [] xla::cast\nError: Check failed: narrow_size <= size (8 vs. 4)"
    assert str(execution_error("read", RuntimeError(text))) == (
        f"read(): XLA could not run the pending graph: {text.replace('cast', 'cast.')}"
    )
