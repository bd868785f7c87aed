"""Collectives between two replicas that run one program. cpu.py has what each must give.

The ranks hold the same values, so each helper first makes rank 1's twice those of rank 0.
"""

import os

import torch
import torch.distributed as dist
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.distributed.xla_backend
from torch.testing._internal.distributed import multi_threaded_pg
from torch_xla._internal import pjrt

_store = dist.HashStore()


def on_two_replicas(function):
    """Returns each rank's result. It is what `launch` does in its one process."""
    os.environ["CPU_NUM_DEVICES"] = "2"
    multi_threaded_pg._install_threaded_pg()  # The ranks are threads.
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    results = pjrt._run_thread_per_device(0, 1, function, pjrt.initialize_multiprocess)
    return [results[rank] for rank in range(2)]


def two_replicas():
    dist.init_process_group("xla", rank=_rank(), world_size=2, store=_store)


def _rank():
    return torch_xla.runtime.global_ordinal()


def _factor():
    """As data, it leaves the ranks with one graph."""
    return torch.full([1], _rank() + 1.0).to("xla")[0]


def _own(x):
    return x.detach() * _factor()


def summed(x, scale):
    return xm.all_reduce("sum", _own(x), scale)


def reduce_(x, kind):
    dist.all_reduce(x.detach().mul_(_factor()), getattr(dist.ReduceOp, kind))


def broadcast_(x):
    """The other rank holds infinities."""
    dist.broadcast(x.detach().add_(1 / (_factor() - 1)), 1)


def gathered(x, dim):
    return xm.all_gather(_own(x), dim)


def gather_into_(x):
    dist.all_gather([*x.detach().chunk(2)], _own(x.chunk(2)[0]))


def scatter_into_(x):
    dist.reduce_scatter(x.detach(), [_own(x), _own(x)])


def exchanged(x):
    """Each rank sends all of its value to both."""
    result = xm.all_to_all(torch.stack([_own(x)] * 2), 0, 0, 2)
    return result[0] + xm.collective_permute(result[1], [[0, 1], [1, 0]])


def dealt(x):
    """The same, through the process group."""
    parts, whole = [torch.empty_like(x.detach()) for _ in range(2)], x.new_empty(2, *x.shape)
    dist.all_to_all(parts, [_own(x)] * 2)
    dist.all_to_all_single(whole, torch.stack(parts).sum(0).expand_as(whole))
    return whole[0]
