"""torch_xla's runtime: its devices and ranks, their random state, runs, transfers and counters."""

import contextlib
import os
import resource
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch_xla

from .modes import lazy_mode
from .tensor_info import is_xla_tensor
from .xlac import XLAC, stock

runtime_started = XLAC._xla_runtime_is_initialized
default_device = XLAC._xla_get_default_device
execution_is_allowed = XLAC._get_allow_execution
replica_count = XLAC._xla_get_replication_devices_count
is_spmd = torch_xla.runtime.is_spmd

# For each device whose stream we have restarted: the seed that its next sync would have advanced.
_base_seeds: dict[str, int] = {}


def platform() -> str:
    """Returns the kind of the default device, such as "CPU". It starts the runtime."""
    return XLAC._xla_real_devices(None)[0].partition(":")[0]


def device_count() -> int:
    """Returns how many devices this process can name. Under SPMD that is one."""
    return len(XLAC._xla_get_devices())


def rank_label() -> str:
    """Returns words such as "rank 1", or nothing in a run with one rank."""
    if replica_count() > 1:
        return f"rank {torch_xla.runtime.global_ordinal()}"
    is_shared = torch_xla.runtime.process_count() > 1
    return f"process {torch_xla.runtime.process_index()}" if is_shared else ""


def has_other_ranks() -> bool:
    return replica_count() > 1 or torch_xla.runtime.process_count() > 1


def replicas_are_threads() -> bool:
    """Whether other replicas may be running as threads of this process."""
    return XLAC._xla_get_replication_devices_count() > torch_xla.runtime.process_count()


def memory_limit(device: torch.device) -> int | None:
    """The CPU device does not report one."""
    try:
        return XLAC._xla_memory_info(str(device))["bytes_limit"] or None
    except RuntimeError:
        return None


def host_memory() -> int:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return memory if limit == resource.RLIM_INFINITY else min(memory, limit)


def random_state(device: object = "") -> int:
    return stock["_xla_get_rng_seed"](str(device))


def set_random_state(seed: int, device: object) -> None:
    stock["_xla_set_rng_seed"](seed, str(device))
    forget_base_seed(device)


def restart_random_stream(device: torch.device) -> None:
    """Makes the next draw the first of a new graph, with the numbers that it would have had.

    Each draw takes its seed from the last one's, in the graph, so a graph grows with every draw
    since the state was set. A sync advances the seed that was set, which is therefore kept:
    https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/csrc/xla_graph_executor.cpp#L146
    """
    name, state = str(device), random_state(device)
    if name not in _base_seeds:
        _base_seeds[name] = fetch([stock["_get_base_seed_as_tensor"](name)])[0].item() % 2**64
    stock["_xla_set_rng_seed"](state, name)


def restore_base_seed(device: object) -> None:
    if _base_seeds and str(device) in _base_seeds:
        set_random_state(_base_seeds[str(device)], device)


def forget_base_seed(device: object = None) -> None:
    """Call it when a device's state has been set. None stands for every device."""
    for name in list(_base_seeds) if device is None else [str(device)]:
        _base_seeds.pop(name, None)


@contextlib.contextmanager
def preserving_random_state(device: torch.device) -> Iterator[None]:
    seed = random_state(device)
    try:
        yield
    finally:
        if random_state(device) != seed:
            set_random_state(seed, device)


def sync_tensors(tensors: Sequence[torch.Tensor], donates: bool = False) -> None:
    """Has stock compute the tensors as one graph. `entry.compute()` also handles its failure."""
    stock["_xla_sync_multi"](tensors, [], False, donates)


def start_live_tensors(device: torch.device) -> None:
    """Has stock start the graph of a sync, without ending the step."""
    stock["_xla_sync_live_tensors"](str(device), [], False)


def compile_only(tensors: Sequence[torch.Tensor]) -> None:
    """Compiles the tensors' pending work. Unlike a sync, it loses nothing when it fails."""
    stock["_xla_warm_up_cache"](tensors, [])


def try_compiling(trace: Callable[[], list[torch.Tensor]]) -> None:
    """Compiles what `trace` returns, and never runs it, even in eager mode."""
    with lazy_mode():
        compile_only(trace())


def wait(device: object = None) -> None:
    """Waits for one device alone: another replica's may be waiting for this thread."""
    stock["_xla_wait_device_ops"](XLAC._xla_real_devices([str(device or default_device())]))


def fetch(tensors: Sequence[torch.Tensor]) -> list[Any]:
    """Brings computed tensors to the host in one transfer."""
    if not any(map(is_xla_tensor, tensors)):
        return list(tensors)
    return stock["_xla_get_cpu_tensors"](tensors)


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Unlike to(), it gives a 0-d tensor a buffer of its own."""
    return XLAC._xla_tensors_from_aten([tensor], [str(device)])[0]


def upload_numbers(numbers: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The same for an operand of our own, which no tool is to see."""
    return stock["_xla_tensors_from_aten"]([numbers], [str(device)])[0]


def graph_counts() -> tuple[int, int]:
    """Returns how many graphs the process has compiled, and how many it found compiled."""
    count = XLAC._xla_counter_value
    return count("UncachedCompile") or 0, count("CachedCompile") or 0


def eager_compiles() -> int:
    return (XLAC._xla_metric_data("EagerOpCompileTime") or [0])[0]
