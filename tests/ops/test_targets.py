"""Who will compile a call's graph, and that nothing is remembered from one target for another."""

import pytest
import torch
from support import data, lines, run_script
from torch_xla import _XLAC

from torch_xla_status import _C
from torch_xla_status._C import Target
from torch_xla_status._xla import targets


@pytest.mark.parametrize(
    ("device", "target"),
    [
        ("CPU", Target.CPU),
        ("FFICPU", Target.CPU),
        ("TPU", Target.TPU),
        ("NEURON", Target.NEURON),
        ("XPU", Target.OTHER_ACCELERATOR),
    ],
)
def test_the_hardware_of_a_device_type(device, target, monkeypatch):
    monkeypatch.setattr("torch_xla.runtime.device_type", lambda: device)
    assert targets.hardware() is target


def test_a_correction_runs_only_on_its_targets_whichever_came_first():
    def is_corrected(export):
        x = data(3, 7).to("xla")
        _C.set_export(export)
        try:
            return "xla::logarithm" in _XLAC._get_xla_tensors_text([torch.log2(x)])
        finally:
            _C.set_export(None)

    exports = [Target.EXPORT, None, Target.DYNAMIC_EXPORT, Target.EXPORT, None]
    assert list(map(is_corrected, exports)) == [False, True, False, False, True]


def test_computations_for_one_cpu_are_not_reused_under_spmd():
    output = run_script(
        """
        import torch, torch.nn.functional as F, torch_xla, torch_xla_status
        def show():
            x = torch.ones(2, 4, 128, 128).to("xla")
            for y in F.max_pool2d(x, 2, return_indices=True)[0], F.interpolate(x, 99):
                print("while(" in torch_xla._XLAC._get_xla_tensors_hlo([y]), end=" ")
            print(torch_xla_status._C.current_target().name)
        show()
        torch_xla.runtime.use_spmd()
        show()
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "True True CPU\nFalse False SPMD_CPUS\n"


def test_spmd_on_cpus_keeps_nan():
    run_script(
        """
        import torch_xla, torch_xla_status
        from ops import stock_faults
        from support import assert_matches_cpu
        torch_xla.runtime.use_spmd()
        for expression in stock_faults.ON_THE_CPU_DEVICE + stock_faults.NON_FINITE:
            assert_matches_cpu(expression)
        assert_matches_cpu("(x := V([[-3, -1], [-nan, 2]], torch.double)).amax(1), x.amin(1)")
        assert_matches_cpu("both(lambda x: F.threshold(x, 0.5, 2), V([nan, 0, 1]))")
        assert_matches_cpu("both(lambda x: F.lp_pool1d(x, 2, 2), V([[1., -2, 3, 4]]))")
        """,
        CPU_NUM_DEVICES="2",
    )


UNEVEN_WRITES = lines("""
(x * 2).scatter_add(0, index, source), x.scatter(1, index[:, :1], 2.5)
x.scatter_reduce(1, index, source, "amax"), (x * 2).scatter_reduce(0, index, source, "amin")
x.index_add(0, rows, source), x.index_put((rows,), source, accumulate=True)
x.index_copy(0, rows, source), x.index_fill(0, rows - 5, 2), x.clone().index_fill_(0, rows, V(3.0))
x.index_put([rows < 2, rows[:1] % 3], V(2.0)),
x.put(rows, rows.float()), aten.embedding_dense_backward(source, rows, 9, -1, False)
""")


def test_writes_at_indices_in_uneven_shards():
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        from ops.test_targets import UNEVEN_WRITES
        from support import assert_same, data, evaluate
        from torch_xla.distributed import spmd
        torch_xla.runtime.use_spmd()
        given = dict(x=data(5, 3), source=data(5, 3).log(), rows=data(5).argsort())
        given["index"] = data(5, 3).argsort()
        sharded = {name: tensor.to("xla") for name, tensor in given.items()}
        for each in sharded.values():
            spmd.mark_sharding(each, spmd.Mesh(range(4), (4,)), (0, None)[: each.dim()])
        for write in UNEVEN_WRITES:
            assert_same(evaluate(write, "xla", **sharded), evaluate(write, "cpu", **given))
        """,
        CPU_NUM_DEVICES="4",
    )


def test_a_sort_after_a_late_use_spmd():
    """A number that is an operand then ends the process, and stock's sort has none."""
    run_script(
        """
        import torch_xla, torch_xla_status
        from support import data
        from torch_xla.distributed import spmd
        data(1).to("xla")
        torch_xla.runtime.use_spmd()
        x = data(5, 3).to("xla")
        spmd.mark_sharding(x, spmd.Mesh(range(4), (2, 2)), (0, 1))
        assert x.sort(0).values.cpu().equal(data(5, 3).sort(0).values)
        """,
        CPU_NUM_DEVICES="4",
    )
