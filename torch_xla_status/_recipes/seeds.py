"""torch.manual_seed seeds the device, unless the program has done so through torch_xla."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Iterator
from typing import Any

import torch
import torch_xla
import torch_xla.core.xla_model as xm

from .._errors.user_lines import owner_of
from .._xla import runs, xlac
from .._xla.patches import Function, always, caller, patch


class _Process:
    waiting: int | None = None  # A seed from before the runtime's start, which it must not cause.
    latest: int | None = None
    is_forked_from_runtime = False  # As a DataLoader's worker is. It must leave the runtime alone.


_lock = threading.RLock()
_seeded_by_the_program: set[str] = set()
# Inside fork_rng, the state of each device before it was seeded.
_overwritten = contextvars.ContextVar[dict[str, int]]("overwritten")


def _note_fork() -> None:
    _Process.is_forked_from_runtime = xlac.runtime_started()


os.register_at_fork(after_in_child=_note_fork)


def every_device() -> list[torch.device]:
    return [torch_xla.device()] if torch_xla.runtime.is_spmd() else torch_xla.devices()


def _seed(devices: list[Any], seed: int) -> None:
    for device in set(map(str, devices)) - _seeded_by_the_program:
        _overwritten.get({}).setdefault(device, xlac.stock["_xla_get_rng_seed"](device))
        xlac.set_random_state(seed, device)


def apply_waiting_seed() -> None:
    """Comes before anything that reads or advances the device's state."""
    if _Process.waiting is not None:
        with _lock:
            if _Process.waiting is not None:
                _seed(every_device(), _Process.waiting)
                _Process.waiting = None


runs.listen(runs.Stage.REFUSE, lambda _: apply_waiting_seed())


def _is_a_seed(seed: Any = None, *rest: Any, **options: Any) -> bool:
    return type(seed) is int and -(2**63) <= seed < 2**64 and not _Process.is_forked_from_runtime


# torch.manual_seed and torch.seed both call it, under whatever name they were imported.
@patch(torch.random, "_seed_custom_device", when=_is_a_seed)
def seed_devices(stock: Function, seed: int, /, *rest: Any) -> Any:
    _Process.latest = seed % 2**64
    if not xlac.runtime_started():
        _Process.waiting = _Process.latest
    else:
        apply_waiting_seed()
        # A replica that is a thread seeds its own device, as one that is a process does.
        devices = [xlac.default_device()] if xlac.shares_the_process() else every_device()
        _seed(devices, _Process.latest)
    return stock(seed, *rest)


@patch(xlac.module, "_xla_get_rng_seed", when=always)
def get_state(stock: Function, /, *args: Any, **kwargs: Any) -> int:
    apply_waiting_seed()
    return stock(*args, **kwargs)


@patch(xm, "set_rng_state", when=always)
def set_state(stock: Function, seed: int, device: Any = None) -> None:
    """torch_xla also restores states with it, and Accelerate repeats torch's seed."""
    asker = caller().f_code
    apply_waiting_seed()
    stock(seed, device)
    owner = "user" if asker.co_name == "manual_seed" else owner_of(asker.co_filename)
    if owner == "user" or (owner == "library" and seed != _Process.latest):
        _seeded_by_the_program.add(str(device if ":" in str(device) else xlac.default_device()))


@contextlib.contextmanager
def undone_afterwards() -> Iterator[None]:
    """Takes back what torch.manual_seed does to the device in the block."""
    waiting, states = _Process.waiting, dict[str, int]()
    token = _overwritten.set(states)
    try:
        yield
    finally:
        _overwritten.reset(token)
        for device, state in states.items():
            xlac.set_random_state(state, device)
        _Process.waiting = waiting
        if xlac.runtime_started():
            apply_waiting_seed()
