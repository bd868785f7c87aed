"""torch.manual_seed seeds the device, unless the program has done so through torch_xla.

A seed waits until the device is used, since naming a device rules out a later `use_spmd()`. One
from a thread that never uses the device, such as a loader's, never reaches it.
"""

import collections
import os
import threading
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm
from torch.utils.weak import WeakIdKeyDictionary
from torch_xla._dynamo.dynamo_bridge import GraphInputMatcher

from .._xla import runtime, xlac
from .._xla.patches import Function, always, patch


class _Process:
    is_using_device = False
    waiting: int | None = None  # The main thread's seed, which is for every thread.
    latest: int | None = None
    last_state = 0  # That the program has got or set.
    is_forked_from_runtime = False  # As a DataLoader's worker is. It must leave the runtime alone.


class _Thread(threading.local):
    is_using_device = False
    waiting: int | None = None

    def __init__(self) -> None:
        # For each state of the CPU's that it holds: the seeds that waited then, and the state of
        # each device that has been seeded since.
        self.snapshots = WeakIdKeyDictionary()


_thread, _lock = _Thread(), threading.RLock()
_seeded_by_the_program: set[str] = set()
_states_handed_out = collections.deque[int](maxlen=4096)


def _note_fork() -> None:
    _Process.is_forked_from_runtime = runtime.runtime_started()


os.register_at_fork(after_in_child=_note_fork)


def every_device() -> list[torch.device]:
    return [torch_xla.device()] if torch_xla.runtime.is_spmd() else torch_xla.devices()


def _own_devices() -> list[Any]:
    """A replica that is a thread seeds its own device, as one that is a process does."""
    return [runtime.default_device()] if runtime.replicas_are_threads() else every_device()


def _seed(devices: list[Any], seed: int) -> None:
    for device in set(map(str, devices)) - _seeded_by_the_program:
        for *_, states in _thread.snapshots.values():
            states.setdefault(device, runtime.random_state(device))
        runtime.set_random_state(seed, device)


def note_use_of_device() -> None:
    """Comes before anything that reads or advances the device's state."""
    _thread.is_using_device = _Process.is_using_device = True
    if _Process.waiting is not None:
        with _lock:
            if _Process.waiting is not None:
                _seed(every_device(), _Process.waiting)
                _Process.waiting = None
    if _thread.waiting is not None:
        _seed(_own_devices(), _thread.waiting)
        _thread.waiting = None


def _is_a_seed(seed: Any = None, *rest: Any, **options: Any) -> bool:
    return type(seed) is int and -(2**63) <= seed < 2**64 and not _Process.is_forked_from_runtime


# torch.manual_seed and torch.seed both call it, under whatever name they were imported.
@patch(torch.random, "_seed_custom_device", when=_is_a_seed)
def seed_devices(stock: Function, seed: int, /, *rest: Any) -> Any:
    _Process.latest = seed % 2**64
    if not _thread.is_using_device and threading.current_thread() is not threading.main_thread():
        _thread.waiting = _Process.latest
    elif _Process.is_using_device:
        _seed(_own_devices(), _Process.latest)
    else:
        _Process.waiting = _Process.latest
    return stock(seed, *rest)


def _is_eager_python(*args: Any, **kwargs: Any) -> bool:
    return not (torch.compiler.is_compiling() or _Process.is_forked_from_runtime)


@patch(torch, "get_rng_state", when=_is_eager_python)
@patch(torch.random, "get_rng_state", when=_is_eager_python)
def get_cpu_state(stock: Function) -> torch.Tensor:
    _thread.snapshots[state := stock()] = _Process.waiting, _thread.waiting, {}
    return state


@patch(torch, "set_rng_state", when=_is_eager_python)
@patch(torch.random, "set_rng_state", when=_is_eager_python)
def set_cpu_state(stock: Function, new_state: torch.Tensor) -> None:
    """A seed that outlasted the CPU's would give every later step the same dropout masks."""
    stock(new_state)
    if new_state in _thread.snapshots:
        _Process.waiting, _thread.waiting, states = _thread.snapshots.pop(new_state)
        for device, state in states.items():
            runtime.set_random_state(state, device)
        if _thread.is_using_device:
            note_use_of_device()


def is_in_a_checkpoint(device: torch.device) -> bool:
    """Whether the program has just got or set the state. Unlike a seed, a state fills 64 bits."""
    return _Process.last_state >= 2**32 and runtime.random_state(device) == _Process.last_state


def _named(device: Any) -> str:
    return str(device if ":" in str(device) else runtime.default_device())


@patch(xlac.XLAC, "_xla_get_rng_seed", when=always)
def get_state(stock: Function, /, device: str = "") -> int:
    note_use_of_device()
    _Process.last_state = state = stock(device)
    if _named(device) not in _seeded_by_the_program:
        _states_handed_out.append(state)
    return state


@patch(xm, "set_rng_state", when=always)
def set_state(stock: Function, seed: int, device: Any = None) -> None:
    """It is the program's seed, unless it puts a state back or repeats torch's seed."""
    note_use_of_device()
    stock(seed, device)
    runtime.forget_base_seed(_named(device))
    _Process.last_state = seed
    if seed != _Process.latest and seed not in _states_handed_out:
        _seeded_by_the_program.add(_named(device))


@patch(torch_xla, "manual_seed", when=always)
def manual_seed(stock: Function, seed: int, device: Any = None) -> None:
    stock(seed, device)
    _seeded_by_the_program.add(_named(device))


@patch(xlac.XLAC, "_get_base_seed_as_tensor", when=always)
def get_base_seed(stock: Function, device: str) -> torch.Tensor:
    """A compiled function that draws starts from this seed, and then sets the state."""
    runtime.restore_base_seed(_named(device))
    return stock(device)


@patch(GraphInputMatcher, "__call__", when=always)
def match_inputs(stock: Function, /, *args: Any) -> Any:
    """A compiled function advances the state with `set_rng_state`, which is no seed."""
    before = set(_seeded_by_the_program)
    try:
        return stock(*args)
    finally:
        _seeded_by_the_program.intersection_update(before)
