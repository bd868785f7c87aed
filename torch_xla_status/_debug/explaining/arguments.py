"""The tensors that the program has passed to its model, by the names of their parameters."""

import inspect

from torch import Tensor

from ..observing.places import outermost_module_call

Arguments = dict[str, str]  # The dtype and the shape of each.


def type_text(sizes: object, dtype: object) -> str:
    return f"{str(dtype).removeprefix('torch.')}{sizes}"


class Reader:
    def __init__(self) -> None:
        self._last: Arguments = {}

    def now(self) -> Arguments:
        """The calls inside one forward get the same object, which is kept only once."""
        if (frame := outermost_module_call()) is None:
            return {}
        module, args, kwargs = (frame.f_locals[name] for name in ("self", "args", "kwargs"))
        code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
        names = code.co_varnames[1 : code.co_argcount] if code else ()
        given = [*zip(names, args, strict=False), *kwargs.items()]
        found = {
            name: type_text(list(value.shape), value.dtype)
            for name, value in given
            # torch.nn's own name says less than the op's does.
            if isinstance(value, Tensor) and not value.is_nested and name != "input"
        }
        if found != self._last:
            self._last = found
        return self._last


def first_change(old: Arguments, new: Arguments) -> tuple[str, str, str] | None:
    """Returns an argument's name, and its types before and after."""
    changes = ((name, old.get(name, now), now) for name, now in new.items())
    return next((change for change in changes if change[1] != change[2]), None)
