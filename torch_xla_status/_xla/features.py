"""Which parts of the extension are in use. A part may go on working after `disable()`."""

import collections
import contextlib
import enum
import threading
from collections.abc import Callable, Iterator


class Feature(enum.IntEnum):
    EXTENSION = enum.auto()  # All that the import switches on.
    # Only the patches of syncs and reads, which FFI kernels and deferred tensors need after
    # disable().
    EXECUTION = enum.auto()
    TOOLS = enum.auto()  # A block such as compare() is open.


users = collections.Counter[Feature]()
lock = threading.RLock()  # Guards `users`, and is held while `on_change` is called.
on_change: list[Callable[[], None]] = []


def add_users(feature: Feature, count: int) -> None:
    with lock:
        users[feature] += count
        for callback in on_change:
            callback()


@contextlib.contextmanager
def using(feature: Feature) -> Iterator[None]:
    add_users(feature, 1)
    try:
        yield
    finally:
        add_users(feature, -1)
