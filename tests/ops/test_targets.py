"""Who will compile a call's graph, and that nothing is remembered from one target for another."""

import pytest
import torch
from support import data, run_script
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


def test_a_scatter_of_maxima_into_uneven_shards():
    run_script(
        """
        import torch, torch_xla, torch_xla_status
        from support import assert_same, data
        from torch_xla.distributed import spmd
        torch_xla.runtime.use_spmd()
        x, index, source = data(10, 5), torch.arange(20).view(10, 2) % 5, data(10, 2) * 3
        sharded = x.to("xla")
        spmd.mark_sharding(sharded, spmd.Mesh(range(4), (4,)), (0, None))
        actual = sharded.scatter_reduce(-1, index.to("xla"), source.to("xla"), "amax")
        assert_same(actual, x.scatter_reduce(-1, index, source, "amax"))
        """,
        CPU_NUM_DEVICES="4",
    )
