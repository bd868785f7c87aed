"""Context managers that Ctrl-C cannot leave half entered or half left."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

from .. import _C

Parameters = ParamSpec("Parameters")
Value = TypeVar("Value")


class _Uninterruptible(contextlib._GeneratorContextManager[Value]):
    __enter__ = _C.uninterruptible(contextlib._GeneratorContextManager.__enter__)
    __exit__ = _C.uninterruptible(contextlib._GeneratorContextManager.__exit__)


def uninterruptible(
    function: Callable[Parameters, Iterator[Value]],
) -> Callable[Parameters, _Uninterruptible[Value]]:
    """Like `contextlib.contextmanager`, but Ctrl-C can interrupt only the body of the `with`."""

    @functools.wraps(function)
    def make(*args: Any, **kwargs: Any) -> _Uninterruptible[Value]:
        return _Uninterruptible(function, args, kwargs)  # type: ignore[arg-type]

    return make
