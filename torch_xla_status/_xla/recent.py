"""A bounded store for what is learnt as a program runs."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """A `defaultdict` that drops its least recently used entry once it has over `limit`."""

    def __init__(self, make: Callable[[], Value], limit: int) -> None:
        self._make, self._limit = make, limit
        self._values: dict[Hashable, Value] = {}
        self._lock = threading.RLock()

    def __getitem__(self, key: Hashable) -> Value:
        with self._lock:
            value = self._values.pop(key) if key in self._values else self._make()
            self._values[key] = value
            if len(self._values) > self._limit:
                del self._values[next(iter(self._values))]
            return value
