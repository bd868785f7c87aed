"""explain(strict_after=N): refuses what is new once the block has warmed up."""

import threading

from ..._errors import StatusCode, StatusError, python_error
from ..._execution.graphs import Graph
from ..observing.places import Place

_MOST_GRAPHS = 1 << 16


class StrictMode:
    """Counts the warm-up runs, then admits only their graphs. The block's threads share it."""

    def __init__(self, allowed: int) -> None:
        if (
            not isinstance(allowed, int)
            or isinstance(allowed, bool)
            or not 0 <= allowed <= _MOST_GRAPHS
        ):
            detail = f"expected `strict_after` to be in range [0, {_MOST_GRAPHS}], got {allowed!r}."
            raise python_error(
                "explain", detail, builtin=ValueError if type(allowed) is int else TypeError
            )
        self._allowed, self._runs = allowed, 0
        self._known: set[bytes] = set()
        self._lock = threading.Lock()

    @property
    def is_strict(self) -> bool:
        return self._runs >= self._allowed

    def admits(self, graph: Graph | None) -> bool:
        """Counts a run. One of torch.compile's has no graph, and was admitted as it was traced."""
        identity = graph.ir.key + graph.ir.digest if graph else b""
        with self._lock:
            if self.is_strict:
                return not identity or identity in self._known
            self._runs += 1
            self._known.add(identity)
            return True

    def error(self, expected: str, found: str, place: Place) -> StatusError:
        first = f"{self._allowed} graph{'s' * (self._allowed != 1)}"
        library = f", through {place.library}" if place.library else ""
        detail = f"expected {expected} after the first {first}, but {found}, {place}{library}."
        return python_error("explain", detail, StatusCode.FAILED_PRECONDITION)
