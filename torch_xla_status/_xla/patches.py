"""Monkey patches of torch and torch_xla, for what the dispatcher cannot reach.

    @patch(nn.Module, "to", when=_involves_xla)
    def to(stock, module, *args, **kwargs): ...

replaces `nn.Module.to` with a wrapper. If `when(*args, **kwargs)` is true, the wrapper calls our
function with the original one as `stock`. Otherwise it makes the original call, unchanged.
"""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Collection
from types import FrameType, ModuleType
from typing import Any, TypeVar

import torch
import wrapt

from .. import _C
from .features import Feature

Function = Callable[..., Any]
Ours = TypeVar("Ours", bound=Function)
outside_dynamo: Callable[[Function], Function] = torch.compiler.disable


def always(*args: Any, **kwargs: Any) -> bool:
    """For a function whose every call can concern the xla device."""
    return True


def caller() -> FrameType:
    """Returns the frame that has called a patch's wrapper. The patch itself must call this."""
    return sys._getframe(3)


@dataclasses.dataclass(eq=False)
class Patch:
    owner: Any  # A module, a class, or "module[:class]" if we must not import it.
    name: str
    ours: Function  # Takes the original function, and then the call's arguments.
    when: Callable[..., bool]  # Takes the call's arguments, right or wrong.
    used_by: Collection[Feature]  # It is on while one of these is in use.
    is_imported_by_name: bool = False  # Programs have `from module import name`.
    is_on: bool = False
    _is_installed: bool = False
    _is_inherited: bool = False
    _original: Any = None
    _wrapper: Any = None

    def switch_on(self) -> None:
        self.is_on = True
        if self._is_installed or (owner := self._loaded_owner()) is None:
            return
        original = inspect.getattr_static(owner, self.name)
        self._is_inherited = self.name not in vars(owner)
        if original is not self._original:
            self._original, self._wrapper = original, self.wrapper_of(original)
            if self.is_imported_by_name:
                self._replace_earlier_imports()
        setattr(owner, self.name, self._wrapper)
        self._is_installed = True

    def switch_off(self) -> None:
        """A wrapper that another library has wrapped stays there, and passes each call on."""
        self.is_on = False
        owner = self._loaded_owner()
        if self._is_installed and vars(owner).get(self.name) is self._wrapper:
            if self._is_inherited:
                delattr(owner, self.name)
            else:
                setattr(owner, self.name, self._original)
            self._is_installed = False

    def wrapper_of(self, original: Any) -> Any:
        if isinstance(original, staticmethod | classmethod):
            return type(original)(self.wrapper_of(original.__func__))

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self.is_on and (self.when is always or self.when(*args, **kwargs)):
                return self.ours(original, *args, **kwargs)
            return original(*args, **kwargs)

        if inspect.isbuiltin(original):  # Dynamo must take ours for a builtin too.
            return _C.as_builtin(self.name, wrapper, original)
        functools.update_wrapper(wrapper, original)
        # Pickle finds a function by these names, and the original may have been defined elsewhere.
        if inspect.isclass(owner := self._loaded_owner()):
            wrapper.__module__ = owner.__module__
            wrapper.__qualname__ = f"{owner.__qualname__}.{self.name}"
        elif inspect.ismodule(owner):
            wrapper.__module__, wrapper.__qualname__ = owner.__name__, self.name
        return wrapper

    def _replace_earlier_imports(self) -> None:
        """Makes the order of a program's imports count for nothing. These wrappers stay."""
        for module in list(sys.modules.values()):
            if issubclass(type(module), ModuleType):
                names = ModuleType.__getattribute__(module, "__dict__")  # It may be a lazy one.
                if names.get(self.name) is self._original:
                    names[self.name] = self._wrapper

    def _loaded_owner(self) -> Any:
        if not isinstance(self.owner, str):
            return self.owner
        module, _, name = self.owner.partition(":")
        return getattr(sys.modules.get(module), name, None) if name else sys.modules.get(module)

    def _catch_up(self, module: object) -> None:
        if self.is_on:
            self.switch_on()


PATCHES: list[Patch] = []


def patch(
    owner: Any,
    name: str,
    *,
    when: Callable[..., bool],
    used_by: Collection[Feature] = (Feature.EXTENSION,),
    is_imported_by_name: bool = False,
) -> Callable[[Ours], Ours]:
    """Declares the decorated function as the `Patch` of `owner.name`, which can have only one."""

    def declare(ours: Ours) -> Ours:
        if any(each.name == name and each.owner == owner for each in PATCHES):
            raise ValueError(f"`{name}` of {owner} has a patch already.")
        PATCHES.append(new := Patch(owner, name, ours, when, used_by, is_imported_by_name))
        if isinstance(owner, str):
            wrapt.register_post_import_hook(new._catch_up, owner.partition(":")[0])
        return ours

    return declare


# Each makes a library of kernels for ops that can have no record, since they may not exist yet.
LIBRARIES: list[Callable[[], torch.library.Library]] = []
_registered: list[torch.library.Library] = []


def update(in_use: set[Feature]) -> None:
    """Installs the patches and libraries that these features need, and removes the others."""
    for each in PATCHES:
        if not in_use.isdisjoint(each.used_by):
            each.switch_on()
        elif each.is_on:
            each.switch_off()
    while _registered and Feature.EXTENSION not in in_use:
        _registered.pop()._destroy()
    if not _registered and Feature.EXTENSION in in_use:
        _registered.extend(make() for make in LIBRARIES)
