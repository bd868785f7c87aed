"""SPMD, which lasts for a whole process."""

from pathlib import Path

import pytest
from support import python, run_script

HERE = Path(__file__).parent


def test_on_four_devices():
    arguments = "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "on_four_devices.py"
    result = python(*arguments, TEST_DEVICE="mesh", CPU_NUM_DEVICES="4")
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_late_use_spmd():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        from torch_xla.distributed import spmd
        from support import error_of
        early, mesh = torch.ones(4).to("xla") * 3, spmd.Mesh(range(4), (4,))
        print(error_of(spmd.mark_sharding, early, mesh, (0,)))
        torch_xla.runtime.use_spmd()
        spmd.mark_sharding(x := torch.arange(4.0).to("xla"), mesh, (0,))
        print((x * 3 + early + torch.ones(4).to("xla")).tolist())
        large = torch.ones(512, 512).to("xla")
        for _ in range(4):
            large = large @ large / 512
            torch_xla.sync()
        print(error_of(torch.rand_like(x).cpu))
        """,
        CPU_NUM_DEVICES="4",
    )
    assert output.splitlines() == [
        "mark_sharding(): expected SPMD to be on. Call torch_xla.runtime.use_spmd() before any use "
        "of the device.",
        "[4.0, 7.0, 10.0, 13.0]",
        "use_spmd(): expected the call at <string>:7 to come before any use of the device. This "
        "graph reads a value, such as the seed, that is on one device only.",
    ]


def test_a_dry_run_after_a_late_use_spmd():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        torch.ones(4).to("xla").mul(3).cpu()
        torch_xla.runtime.use_spmd()
        layer = torch.nn.Linear(4, 4).to("xla")
        optimizer, before = torch.optim.Adagrad(layer.parameters()), layer.weight.tolist()

        def step():
            layer(layer.weight.detach()).sum().backward()
            optimizer.step()
            torch_xla.sync()
            optimizer.zero_grad()
            layer.weight.detach().mul_(2)

        for _ in range(2):
            with torch_xla_status.profile(run=False):
                step()
        print(layer.weight.tolist() == before)
        """,
        CPU_NUM_DEVICES="4",
    )
    assert output == "True\n"


@pytest.mark.slow
def test_the_example():
    result = python(HERE.parents[1] / "examples/sharded_finetune.py")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith("The losses and the weights are those of one CPU.\n")
