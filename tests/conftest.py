import os

os.environ["PJRT_DEVICE"] = "CPU"
os.environ["JAX_PLATFORMS"] = "cpu"

import pytest
import torch
import torch_xla

import torch_xla_status
from torch_xla_status._execution import loops, lost_tensors
from torch_xla_status._recipes import seeds

pytest.register_assert_rewrite("support")

if os.environ.get("TEST_DEVICE") == "ffi":
    torch_xla_status.ffi.use_cpu_plugin()
elif os.environ.get("TEST_DEVICE") == "accelerator":
    from support.accelerator import use_stand_in_accelerator

    use_stand_in_accelerator()
elif os.environ.get("TEST_DEVICE") == "mesh":
    torch_xla.runtime.use_spmd()

# After a first backward() on CPU, later ones would not use autograd's threads.
torch.zeros(1).to("xla")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def clean_slate():
    # After a failed run, syncs and reads stay ours under disabled() while its tensors live.
    lost_tensors.causes.clear()
    seeds._seeded_by_the_program.clear()
    seeds._states_handed_out.clear()
    torch.manual_seed(0)
    torch_xla_status._C.forget_history()
    loops.forget()
    yield
    assert torch_xla_status.is_enabled()


@pytest.fixture
def eager():
    torch_xla.experimental.eager_mode(True)
    yield
    torch_xla.experimental.eager_mode(False)
