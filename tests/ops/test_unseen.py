"""Our own work shows nowhere, and costs neither time nor memory with a tensor's size."""

import concurrent.futures
import signal
import sys
import warnings

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_matches_cpu, assert_same, data, run_script
from torch.fx.experimental.proxy_tensor import make_fx
from torch_xla.experimental.stablehlo_custom_call import stablehlo_custom_call

import torch_xla_status


def ours_and_stocks(observe):
    """Ours goes first, while its signatures are new."""
    ours = observe()
    with torch_xla_status.disabled():
        return ours, observe()


def program(x):
    y = torch.einsum("ab,cb->ac", x @ x.t(), x.t()[:, : len(x)].tril()).softmax(0).relu()
    indices = torch.zeros(y.shape[1], dtype=torch.long, device=x.device)
    return torch.argmax(y, 0, out=indices), F.avg_pool2d(y[None], 5), y.amax()


def test_dynamo_compiles_the_users_frames_alone():
    def frames():
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()

        @torch.compile(backend="openxla")
        def step(x):
            x = x * x.sum().item()
            torch_xla.sync()
            return x.relu()

        step(data(17).to("xla"))
        return torch._dynamo.utils.counters["frames"]["total"]

    ours, stocks = ours_and_stocks(frames)
    assert ours == stocks


def test_the_profiler_sees_the_users_ops_alone():
    def events():
        x = data(19, 23).to("xla")
        with torch.profiler.profile(with_flops=True) as profile:
            program(x)
        return {event.key: (event.count, event.flops) for event in profile.key_averages()}

    ours, stocks = ours_and_stocks(events)
    assert ours == stocks


def test_make_fx_records_the_users_ops_alone():
    ours, stocks = ours_and_stocks(lambda: make_fx(program)(data(11, 29).to("xla")).code)
    assert ours == stocks


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_meta_kernels_warning_is_not_shown():
    def meta(x):
        warnings.warn("from a stand-in", stacklevel=1)
        return x

    with torch.library._scoped_library("aten", "IMPL") as library, warnings.catch_warnings():
        library.impl("relu", meta, "Meta", allow_override=True)
        warnings.simplefilter("error")
        filters = list(warnings.filters)
        x = data(3, dtype=torch.int8)
        assert_same(x.to("xla").relu(), x.relu())
        assert warnings.filters == filters


@pytest.mark.parametrize("error", [TimeoutError, RuntimeError, NotImplementedError])
def test_a_signal_handlers_exception_arrives(error):
    """The signal arrives while PyTorch's meta kernel, which is written in Python, judges a call."""

    def handle(*_):
        raise error("from the handler")

    def signal_inside_a_meta_kernel(frame, event, _):
        if event == "call" and frame.f_code.co_name == "flip":
            sys.setprofile(None)
            signal.raise_signal(signal.SIGUSR1)

    x = data(31, len(error.__name__)).to("xla")
    previous = signal.signal(signal.SIGUSR1, handle)
    sys.setprofile(signal_inside_a_meta_kernel)
    try:
        with pytest.raises(error) as caught:
            x.flip(0)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGUSR1, previous)
    assert (caught.type, str(caught.value)) == (error, "from the handler")


def test_a_read_at_interpreter_exit():
    output = run_script(
        """
        import os, torch, torch_xla, torch_xla_status
        class Last:
            x = torch.ones(2).to("xla")
            def __del__(self, write=os.write, sync=torch_xla._XLAC._xla_wait_device_ops):
                sync([])
                write(1, repr((self.x + 1).tolist()).encode())
        last = Last()
        """
    )
    assert output == "[2.0, 2.0]"


def test_threads_leave_eager_mode_as_it_was(eager):
    def work(size):
        x = data(size).to("xla")
        for _ in range(3):
            stablehlo_custom_call([x], "Sharding", [[size]], [torch.float32])
            yield torch_xla.experimental.is_eager_mode()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda size: all(work(size)), range(1, 25)))
    assert all(seen)
    assert torch_xla.experimental.is_eager_mode()


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.adaptive_avg_pool1d(x, 999_983),
        lambda x: F.adaptive_avg_pool1d(x, 49_999),
        lambda x: F.adaptive_max_pool1d(x, 999_983),
        lambda x: F.avg_pool1d(x, 33, 1, 16, count_include_pad=False),
    ],
)
def test_a_long_pool_has_a_short_program(pool):
    x = torch.zeros(1, 10**6, device="xla", requires_grad=True)
    y = pool(x)
    gradient = torch.autograd.grad(y.sum(), x)
    assert len(torch_xla._XLAC._get_xla_tensors_hlo_proto([y, *gradient])) < 50_000


@pytest.mark.parametrize(
    "pool",
    [
        "F.adaptive_avg_pool1d(x, 4999)",
        "F.adaptive_avg_pool1d(x[:, :9], 50_001)",
        "F.adaptive_avg_pool1d(x.repeat(1, 9), 4099)",
        "F.adaptive_max_pool1d(x, 4999)",
        "F.avg_pool1d(x, 33, 1, 16, count_include_pad=False)",
    ],
)
def test_a_long_pool_is_right(pool):
    x = "T(1, 6007).double()"
    assert_matches_cpu(f"(lambda x: {pool})({x}), grad(lambda x: {pool}, {x})")


def test_nothing_leaks():
    output = run_script(
        """
        import sys, torch, torch_xla_status
        def pool(sizes):
            for size in sizes:
                torch.nn.functional.max_pool2d(torch.zeros(1, 1, size, 2, device="xla"), 2)
            return int(open("/proc/self/statm").read().split()[1]) * 4
        full_caches = pool(range(3000, 4200))
        print((pool(range(4200, 5200)) - full_caches) / 1000)
        def read_and_correct(x=torch.ones(2, 2).to("xla")):
            for _ in range(3000):
                x.cpu(), x.amax()
            return sys.getallocatedblocks()
        print(-read_and_correct() + read_and_correct())
        """
    )
    kibibytes_a_shape, python_objects = map(float, output.split())
    assert kibibytes_a_shape < 3
    assert python_objects < 100
