"""What must go on working while the extension is off."""

import collections
import contextlib
import enum
import threading
from collections.abc import Callable, Iterator


class Need(enum.Enum):
    KERNELS = enum.auto()  # The FFI plugin takes errors aside, for our syncs and reads to raise.
    TOOLS = enum.auto()  # A block such as compare() goes on recording.


_holders = collections.Counter[Need]()
lock = threading.RLock()  # The switch holds it too.
on_change: list[Callable[[], None]] = []


def held() -> set[Need]:
    return set(+_holders)


def add_holders(need: Need, count: int) -> None:
    with lock:
        _holders[need] += count
        for listener in on_change:
            listener()


@contextlib.contextmanager
def holding(need: Need) -> Iterator[None]:
    add_holders(need, 1)
    try:
        yield
    finally:
        add_holders(need, -1)
