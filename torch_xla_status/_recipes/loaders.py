"""Lets a loop see the loader behind torch_xla's as it would on CPU.

Stock's thread runs the loader ahead of the loop. That is wrong for one with state: Accelerate's
sets `end_of_dataloader` as it yields its last batch, and Trainer reads that to trim padding and to
end an accumulation. The thread also takes an exception, or a batch of None, for the epoch's end.
https://github.com/pytorch/xla/blob/v2.9.0/torch_xla/distributed/parallel_loader.py#L156
"""

import contextlib
import copy
import dataclasses
import functools
import itertools
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import DataLoader
from torch_xla.distributed.parallel_loader import MpDeviceLoader, ParallelLoader, PerDeviceLoader

from .._execution import automatic_sync, graphs
from .._xla import runtime
from .._xla.patches import Function, always, patch
from . import seeds


@dataclasses.dataclass
class _Item:
    """What goes through stock's queues."""

    batch: Any = None
    error: BaseException | None = None


class _Source:
    """What stock's thread reads. It gets nothing of a loader that may have state."""

    def __init__(self, loader: Any, devices: int) -> None:
        self._loader, self._devices, self.lock = loader, devices, threading.RLock()
        is_plain = getattr(type(loader), "__iter__", None) is DataLoader.__iter__
        is_prefetched = is_plain or type(loader) in (list, tuple) or devices > 1
        self.in_step: Iterator[_Item] | None = None if is_prefetched else map(_Item, loader)

    def end(self) -> None:
        """Lets go of a pass that the loop has left, and so of its workers."""
        self.in_step = None if self.in_step is None else iter(())

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[_Item]:
        try:
            yield from map(_Item, self._loader if self.in_step is None else ())
        except (Exception, SystemExit) as error:
            yield from [_Item(error=error)] * (2 * self._devices - 1)  # One for each device.


def _with_types_of(batch: Any, moved: Any, device: torch.device) -> Any:
    """Stock makes every tuple a list, and every mapping a dict."""
    if isinstance(batch, PackedSequence):  # A part of it must stay on the host.
        return batch.to(device)
    with contextlib.suppress(TypeError):  # A type of the program's may not be one that we can make.
        if isinstance(batch, dict):
            result = copy.copy(batch)
            for (key, old), new in zip(batch.items(), moved.values(), strict=True):
                result[key] = _with_types_of(old, new, device)
            return result
        if type(batch) in (tuple, list, torch.Size) or (
            hasattr(batch, "_fields") and isinstance(batch, tuple)
        ):
            parts = [_with_types_of(*pair, device) for pair in zip(batch, moved, strict=True)]
            return getattr(batch, "_make", type(batch))(parts)
    return moved


def _send(stock: Function, items: list[_Item], device: torch.device) -> list[_Item]:
    for item in items:
        try:
            if item.error is None:
                item.batch = _with_types_of(item.batch, stock([item.batch], device)[0], device)
        except Exception as error:
            item.error = error
    return items


def _next_item(loader: Any, device: torch.device) -> Any:
    if (batches := loader._cpu_loader.in_step) is None:
        item = ParallelLoader.next_item(loader, device)
    else:
        with loader._cpu_loader.lock:
            items = list(itertools.islice(batches, 0 if loader._done else 1))
        with torch.inference_mode(False), torch.no_grad():  # As in stock's thread.
            item = next(iter(loader.send_cpu_data_to_device(items, device)), None)
    if item and item.error:
        raise item.error
    return item and (item if item.batch is None else item.batch)


class _Batches(PerDeviceLoader):  # type: ignore[misc]
    def next(self) -> Any:
        """A sync with nothing to do keeps a random state that a checkpoint has saved or loaded."""
        device = torch.device(runtime.default_device())
        is_kept = seeds.is_in_a_checkpoint(device) and not graphs.roots_of_a_sync(device)
        automatic_sync.syncing_loaders.discard(self)
        with runtime.preserving_random_state(device) if is_kept else contextlib.nullcontext():
            batch = super().next()
        automatic_sync.syncing_loaders.add(self)
        return None if isinstance(batch, _Item) else batch


def _is_stocks_own(loader: Any = None, *rest: Any, **options: Any) -> bool:
    return type(loader) is ParallelLoader


@patch(ParallelLoader, "__init__", when=_is_stocks_own)
def start(
    stock: Function, loader: Any, cpu_loader: Any, devices: Any, *rest: Any, **options: Any
) -> None:
    """The methods are the object's own, so that a pass outlasts `disable()`."""
    source = _Source(cpu_loader, len(devices := list(devices)))
    loader.send_cpu_data_to_device = functools.partial(_send, loader.send_cpu_data_to_device)
    loader.next_item = functools.partial(_next_item, loader)
    loader.per_device_loader = lambda device: _Batches(loader, torch.device(device))
    stock(loader, source, devices, *rest, **options)


@patch(MpDeviceLoader, "__iter__", when=always)
def iterate(stock: Function, wrapper: Any) -> Any:
    """Stock closes the last pass, though a loop may still be in it."""
    has_one_pass = getattr(wrapper._loader, "persistent_workers", False)
    passes = vars(wrapper).setdefault("_passes", {})
    for loader in [each for each in passes if has_one_pass or not passes[each].alive]:
        loader.close()
        del passes[loader]
    wrapper._parallel_loader = None
    iterator = stock(wrapper)
    passes[wrapper._parallel_loader] = weakref.finalize(
        iterator, wrapper._parallel_loader._cpu_loader.end
    )
    return iterator


@patch(MpDeviceLoader, "__init__", when=always)
def with_dataset(stock: Function, wrapper: Any, /, *args: Any, **kwargs: Any) -> None:
    """Accelerate's `save_state` and `load_state` ask each loader for these."""
    stock(wrapper, *args, **kwargs)
    for name in ("dataset", "get_sampler", "set_sampler"):
        if hasattr(wrapper._loader, name) and not hasattr(type(wrapper), name):
            vars(wrapper).setdefault(name, getattr(wrapper._loader, name))
