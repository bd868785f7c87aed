import os

os.environ["PJRT_DEVICE"] = "CPU"

import pytest
import torch
import torch_xla

import torch_xla_status

pytest.register_assert_rewrite("support")

if os.environ.get("TEST_DEVICE") == "ffi":
    torch_xla_status.ffi.use_cpu_plugin()
elif os.environ.get("TEST_DEVICE") == "accelerator":
    from support.accelerator import use_stand_in_accelerator

    use_stand_in_accelerator()
elif os.environ.get("TEST_DEVICE") == "mesh":
    torch_xla.runtime.use_spmd()

# Autograd counts the devices once, so xla must exist before the first backward() on CPU.
torch.zeros(1).to("xla")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def clean_slate():
    torch.manual_seed(0)
    torch_xla_status._C.forget_cuts()
    yield
    assert torch_xla_status.is_enabled()


@pytest.fixture
def eager():
    torch_xla.experimental.eager_mode(True)
    yield
    torch_xla.experimental.eager_mode(False)
