"""checked(), as a block and as a decorator. Its parts are loaded at the first use."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar, cast

from ... import _C
from ..observing.observer import observing
from ..observing.places import Steps

Function = TypeVar("Function", bound=Callable[..., Any])


class checked:
    """Checks indices, labels, divisors, probabilities and matrices in this thread's xla ops.

    The checks run on the device, in the graph. The first that fails raises StatusError at the next
    sync or read, or on leaving the block. It also decorates a function, generator or coroutine.

    Args:
        nans: Also raise if the step keeps or reads a NaN or an infinity, and name its origin.

    Example:
        with torch_xla_status.checked():
            F.cross_entropy(model(tokens), labels).backward()
            torch_xla.sync()
    """

    def __init__(self, *, nans: bool = False) -> None:
        self._nans = nans
        self._steps = Steps()
        self._entered: list[contextlib.AbstractContextManager[None]] = []

    @_C.uninterruptible
    def __enter__(self) -> None:
        block = self._block(_owner())
        block.__enter__()
        self._entered.append(block)

    @_C.uninterruptible
    def __exit__(self, *exception: Any) -> None:
        self._entered.pop().__exit__(*exception)

    @contextlib.contextmanager
    def _block(self, owner: FrameType | None) -> Iterator[None]:
        from .checker import Checker
        from .scopes import Scope

        with observing(self._steps) as observer:
            checker, scope = observer.find(Checker) or Checker(observer), Scope(self._nans, owner)
            checker.open(scope)
            reads_checks = True
            try:
                yield
            except BaseException as error:
                reads_checks = isinstance(error, SystemExit | GeneratorExit)
                raise
            finally:
                checker.close(scope, reads_checks)

    def __call__(self, function: Function) -> Function:
        def block() -> checked:
            fresh = checked(nans=self._nans)  # Threads and tasks may be in the function at once.
            fresh._steps = self._steps
            return fresh

        def plain(*args: Any, **kwargs: Any) -> Any:
            with block():
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with block():
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with block():
                return await function(*args, **kwargs)

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            with block():
                async for item in function(*args, **kwargs):
                    yield item

        kinds = [
            (inspect.isgeneratorfunction, generator),
            (inspect.iscoroutinefunction, coroutine),
            (inspect.isasyncgenfunction, async_generator),
        ]
        wrapper = next((wrapper for is_kind, wrapper in kinds if is_kind(function)), plain)
        return cast(Function, functools.wraps(function)(wrapper))


def _owner() -> FrameType | None:
    """Returns the frame of the `with`, unless it only enters the block for other code."""
    frame = sys._getframe(2)
    helpers = (frame, frame.f_back) if frame.f_back else (frame,)
    return None if any(f.f_globals.get("__name__") == "contextlib" for f in helpers) else frame
