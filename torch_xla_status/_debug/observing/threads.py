"""Lets a tool follow the program into the threads that it starts."""

import threading
from collections.abc import Callable
from typing import Any

from ..._xla.features import Feature
from ..._xla.patches import Function, patch

Wrapper = Callable[[Function], Function]
# Each is asked in the thread that starts another, and may return a wrapper for the new one's work.
inherited: list[Callable[[], Wrapper | None]] = []


def _wrappers() -> list[Wrapper]:
    return [wrapper for ask in inherited if (wrapper := ask())]


def _is_followed(*args: Any, **kwargs: Any) -> bool:
    return bool(_wrappers())


@patch(threading.Thread, "start", when=_is_followed, used_by=[Feature.TOOLS])
def start(stock: Function, thread: threading.Thread) -> None:
    for wrapper in _wrappers():
        thread.run = wrapper(thread.run)  # type: ignore[method-assign]
    stock(thread)
