"""A line on stderr that shows that slow work is going on."""

import sys
import time

_SECONDS_APART = 5


class Progress:
    def __init__(self) -> None:
        self._shown = -float("inf")

    def show(self, text: str) -> None:
        if time.monotonic() - self._shown >= _SECONDS_APART:
            self._shown = time.monotonic()
            print(f"torch_xla_status: {text}", file=sys.stderr, flush=True)
