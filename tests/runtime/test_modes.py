"""The same results and errors in every way of running."""

import concurrent.futures
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from support import assert_same, data, error_of, gradient, python, run_script

BAD_STRIDE = "max_pool1d(): expected `stride` to be positive, got [0]."


def network(x):
    x = F.max_pool3d(torch.roll(x, 1, 2), 2, 1, dilation=2).flatten(1, 2)
    x = F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
    x = F.avg_pool2d(F.max_pool2d(x, 3, 1, 1), 2, 1, divisor_override=3)
    return F.max_pool1d(F.adaptive_avg_pool2d(x, (3, 4)).flatten(2), 2)


def check(run=network, backward=True):
    x = data(4, 2, 4, 8, 8)
    assert_same(run(x.to("xla")), network(x))
    if backward:
        assert_same(gradient(run, x.to("xla")), gradient(network, x))
    bystander = x.to("xla") + 1
    assert str(error_of(F.max_pool1d, bystander[0, 0], 2, 0)) == BAD_STRIDE
    torch_xla.sync(wait=True)
    assert_same(bystander, x + 1)


def test_lazy():
    check()


def test_eager(eager):
    check()


def test_inference_mode():
    with torch.inference_mode():
        check(backward=False)


def test_autocast():
    x = data(1, 2, 4, 4)
    with torch.autocast("xla", dtype=torch.bfloat16):
        assert_same(F.max_pool2d(x.to("xla"), 2), F.max_pool2d(x.bfloat16(), 2))
        assert_same(F.max_pool1d(x[0].to("xla"), 2), F.max_pool1d(x[0], 2))
        assert str(error_of(F.max_pool1d, x[0].to("xla"), 2, 0)) == BAD_STRIDE


@pytest.mark.parametrize("folder", ["runtime", "graphs"])
@pytest.mark.slow
def test_on_the_stand_in_accelerator(folder):
    tests = Path(__file__).parents[1] / folder / "on_accelerator.py"
    result = python("-m", "pytest", "-q", tests, TEST_DEVICE="accelerator")
    assert result.returncode == 0, result.stdout + result.stderr


def test_on_a_mesh(tmp_path):
    tests = Path(__file__).parents[1] / "graphs" / "on_a_mesh.py"
    devices = {"TEST_DEVICE": "mesh", "CPU_NUM_DEVICES": "4"}
    result = python("-m", "pytest", "-q", tests, **devices, XLA_FLAGS=f"--xla_dump_to={tmp_path}")
    assert result.returncode == 0, result.stdout + result.stderr


def test_compile():
    check(torch.compile(network, backend="openxla", fullgraph=True))


@pytest.mark.parametrize(
    "function",
    [torch.special.log_ndtr, torch.linalg.slogdet, lambda x: (x.hypot(x), x.sum() + 1)],
)
def test_compile_returns_the_results_for_an_empty_tensor(function):
    torch._dynamo.reset()
    compiled = torch.compile(function, backend="openxla")
    assert_same(compiled(data(0, 3, 3).to("xla")), function(data(0, 3, 3)))


def test_compile_keeps_no_result_from_the_host():
    torch._dynamo.reset()
    compiled = torch.compile(lambda x: torch.linalg.svdvals(x * 2) + 1, backend="openxla")
    for scale in (1, 3j):
        x = data(3, 3).cfloat() * scale
        assert_same(compiled(x.to("xla")), torch.linalg.svdvals(x * 2) + 1)


def test_threads():
    def work(size):
        x = data(1, 2, size, size)
        assert str(error_of(F.max_pool1d, x[0].to("xla"), 2, 0)) == BAD_STRIDE
        return F.max_pool2d(x.to("xla"), 2), F.max_pool2d(x, 2)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for actual, expected in list(pool.map(work, range(2, 14))):
            assert_same(actual, expected)


def test_a_read_lets_the_other_replicas_thread_run():
    output = run_script(
        """
        import faulthandler, time, torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        def replica(rank):
            faulthandler.dump_traceback_later(120, exit=True)
            x = torch.ones(4).to("xla")
            for step in range(2):
                total = xm.all_reduce("sum", x + step)
                time.sleep(rank)
                torch_xla.sync()
                last = (total + 1).sum().item()
            if rank:
                print(last, flush=True)
        torch_xla.launch(replica, start_method="fork")
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "20.0\n"


def test_replicas_that_meet_a_new_collective_at_once():
    output = run_script(
        """
        import os, threading, torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        together = threading.Barrier(2)
        WAYS_TO_RUN = [
            lambda x: torch_xla.sync(),
            lambda x: torch_xla.sync(wait=True),
            lambda x: x[0].item(),
            lambda x: x.cpu(),
            lambda x: x.unique(),
            lambda x: xm.save(x, os.devnull),
            lambda x: torch_xla._XLAC._xla_get_cpu_tensors([x]),
        ]
        def replica(rank):
            totals = []
            for size, run in enumerate(WAYS_TO_RUN, 1):
                total = xm.all_reduce("sum", torch.full((size,), rank + 1.0).to("xla"))
                together.wait()
                run(total)
                torch_xla.sync()
                totals += total.tolist()
            if rank:
                print(len(totals), set(totals), flush=True)
        torch_xla.launch(replica, start_method="fork")
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "28 {3.0}\n"


def test_cpu_replicas_gather_and_meet():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        def replica(rank):
            ranks = xm.all_gather(torch.tensor([rank]).to("xla")).tolist()
            payloads = xm.rendezvous("meeting", b"x" * rank)
            if rank:
                print(ranks, payloads, flush=True)
        torch_xla.launch(replica, start_method="fork")
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "[0, 1] [b'', b'x']\n"


def test_complex_magnitudes_in_eager_mode(eager):
    x = torch.tensor([3 + 4j, 1j])
    assert_same(x.to("xla").abs().sum(), x.abs().sum())


def test_an_error_in_backward_keeps_its_class():
    x = data(3).to("xla").requires_grad_()
    y = x * 2
    y.register_hook(lambda grad: grad.roll(1, 5))
    error = error_of(y.sum().backward)
    assert isinstance(error, IndexError)
    assert str(error) == "roll(): expected `dims` to be in range [-1, 0] for f32[3], got 5."


def test_spmd_keeps_a_sharded_batch_where_it_is(tmp_path):
    run_script(
        """
        import torch, torch_xla, torch_xla_status, torch_xla.distributed.spmd as xs
        from support import assert_same, data
        from runtime.test_modes import check, network
        torch_xla.runtime.use_spmd()
        x = data(4, 2, 4, 8, 8)
        sharded = x.to("xla")
        xs.mark_sharding(sharded, xs.Mesh(range(4), (4,)), (0, None, None, None, None))
        def squares(x):
            return torch.autograd.grad(network(x.requires_grad_()).square().sum(), x)
        result = squares(sharded)
        torch_xla.sync()
        assert "devices=[4," in torch_xla._XLAC._get_xla_sharding_spec(result[0])
        assert_same(result, squares(x))
        check()
        """,
        CPU_NUM_DEVICES="4",
        XLA_FLAGS=f"--xla_dump_to={tmp_path}",
    )
    programs = [path.read_text() for path in tmp_path.glob("*SyncTensors*optimizations.txt")]
    assert programs
    assert not any("all-gather" in program for program in programs)


def test_spmd_reduces_extremes_across_devices():
    run_script(
        """
        import torch, torch.nn.functional as F, torch_xla, torch_xla_status
        import torch_xla.distributed.spmd as xs
        from support import assert_same, data
        torch_xla.runtime.use_spmd()
        x = data(3, 400)
        x[1, 333] = torch.nan
        sharded = x.to("xla")
        xs.mark_sharding(sharded, xs.Mesh(range(4), (4,)), (None, 0))
        def extremes(x):
            return x.max(), x.amin(1), *x.max(1), x.argmin(1), F.adaptive_max_pool1d(x, 1, True)
        assert_same(extremes(sharded), extremes(x))
        """,
        CPU_NUM_DEVICES="4",
    )


@pytest.mark.slow
def test_without_functionalization():
    run_script(
        """
        from ops import stock_fallbacks, test_pool_errors, test_pool_values
        from runtime import test_modes
        from support import assert_fails_like_cpu, assert_matches_cpu
        test_modes.check()
        for case in test_pool_errors.CASES:
            assert_fails_like_cpu(*case.values)
        for expression in test_pool_values.KNOWN_FAULTS:
            assert_matches_cpu(expression)
        for expression in stock_fallbacks.RESAMPLING + stock_fallbacks.SEQUENCES:
            assert_matches_cpu(expression)
        """,
        XLA_DISABLE_FUNCTIONALIZATION="1",
    )


@pytest.mark.parametrize("functionalization_off", ["0", "1"])
def test_bounded_dynamic_shapes(functionalization_off):
    run_script(
        """
        import torch, torch.nn.functional as F, torch_xla_status
        from support import error_of
        x = torch.tensor([[0, 1, 1], [0, 0, 1]])
        found = x.to("xla").nonzero().float()
        assert isinstance(found.shape[0], torch.SymInt)
        expected = x.nonzero().float()
        assert found.roll(1, 1).cpu().equal(expected.roll(1, 1))
        assert (found * 2).sum().item() == 2 * expected.sum().item()
        assert error_of(found.roll, 1, 2).op == "roll"
        with torch_xla_status.checked():
            assert found.exp().sum().item() > 0
        """,
        XLA_EXPERIMENTAL="nonzero",
        XLA_DISABLE_FUNCTIONALIZATION=functionalization_off,
    )
