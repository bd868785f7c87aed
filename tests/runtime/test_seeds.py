import threading

import pytest
import torch
import torch.nn.functional as F
import torch_xla
import torch_xla.core.xla_model as xm
from support import python, run_script
from torch.utils.checkpoint import checkpoint


def mask():
    return F.dropout(torch.ones(64).to("xla")).tolist()


def mask_after(seed):
    torch.manual_seed(seed)
    return mask()


def test_each_seed_has_its_own_masks():
    first, other, negative, again = map(mask_after, [1, 777, -1, 1])
    assert first == again and len({*map(tuple, [first, other, negative])}) == 3


@pytest.mark.parametrize(
    "seed_device", [torch_xla.manual_seed, lambda seed: xm.set_rng_state(seed)]
)
def test_a_seed_through_torch_xla_stays(seed_device):
    seed_device(5)
    torch.manual_seed(6)
    assert xm.get_rng_state() == 5


def test_a_state_that_the_framework_restores_is_no_seed():
    x = torch.ones(4).to("xla").requires_grad_()
    checkpoint(F.dropout, x, use_reentrant=False).sum().backward()
    with xm.fork_rng():
        torch.compile(F.dropout, backend="openxla")(x.detach())
    torch.manual_seed(6)
    assert xm.get_rng_state() == 6


def test_a_seed_ends_with_its_fork():
    torch.manual_seed(1)
    expected = mask(), mask()
    first = mask_after(1)
    with torch.random.fork_rng():
        assert mask_after(1) == first
        mask_after(2)
    assert (first, mask()) == expected


@pytest.mark.parametrize("seed", [0, 1])
def test_a_seed_ends_when_the_cpus_state_is_put_back(seed):
    masks = set()
    for _ in range(3):
        state = torch.get_rng_state()
        mask_after(seed)
        torch.set_rng_state(state)
        masks.add(tuple(mask()))
    assert len(masks) == 3


def test_the_seed_of_a_thread_reaches_the_device_only_if_the_thread_does():
    def in_a_thread(function):
        (thread := threading.Thread(target=function, args=[9])).start()
        thread.join()

    in_a_thread(torch.manual_seed)
    assert xm.get_rng_state() == 0
    masks = []
    in_a_thread(lambda seed: masks.append(mask_after(seed)))
    assert masks == [mask_after(9)]


def test_a_seed_leaves_room_for_use_spmd():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        torch.manual_seed(7 + torch_xla.runtime.process_index())
        torch_xla.runtime.use_spmd()
        print((torch.ones(2).to("xla") * 2.5).tolist(), torch_xla.core.xla_model.get_rng_state())
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "[2.5, 2.5] 7\n"


def test_a_seed_waits_for_the_runtime_and_reaches_every_device():
    output = run_script(
        """
        import torch, torch_xla, torch_xla_status
        import torch_xla.core.xla_model as xm
        torch.manual_seed(7)
        with torch.random.fork_rng():
            torch.manual_seed(8)
        print(torch_xla._XLAC._xla_runtime_is_initialized())
        first = torch.rand(3, device="xla").tolist()
        print(xm.get_rng_state("xla:1"))
        torch.manual_seed(7)
        print(len(list(torch.utils.data.DataLoader([1, 2], num_workers=1))))
        print(torch.rand(3, device="xla").tolist() == first)
        """,
        CPU_NUM_DEVICES="2",
    )
    assert output == "False\n7\n2\nTrue\n"


def test_replica_threads_keep_a_seed_each(tmp_path):
    (tmp_path / "train.py").write_text(
        """
import sys, threading, torch, torch_xla, torch_xla_status
import torch_xla.core.xla_model as xm
both_seeded = threading.Barrier(2)
def train(rank):
    torch.manual_seed(10 + rank)
    both_seeded.wait(60)
    sys.stdout.write(f"{rank} {xm.get_rng_state()}\\n")
if __name__ == "__main__":
    torch_xla.launch(train)
"""
    )
    output = python(tmp_path / "train.py", CPU_NUM_DEVICES="2").stdout
    assert sorted(output.splitlines()) == ["0 10", "1 11"]
