"""What must go on working while the extension is off."""

import collections
import contextlib
import enum
import threading
from collections.abc import Callable, Iterator


class Feature(enum.Enum):
    KERNELS = enum.auto()  # The FFI plugin takes errors aside, for our syncs and reads to raise.
    TOOLS = enum.auto()  # A block such as compare() goes on recording.


_holders = collections.Counter[Feature]()
lock = threading.RLock()  # The switch holds it too.
on_change: list[Callable[[], None]] = []


def held() -> set[Feature]:
    return set(+_holders)


def add_holders(need: Feature, count: int) -> None:
    with lock:
        _holders[need] += count
        for listener in on_change:
            listener()


@contextlib.contextmanager
def holding(need: Feature) -> Iterator[None]:
    add_holders(need, 1)
    try:
        yield
    finally:
        add_holders(need, -1)
