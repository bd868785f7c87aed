"""The one way in which we stand in for a function of torch or torch_xla.

    @patch(nn.Module, "to", when=_crosses_to_xla)
    def to(stock, module, *args, **kwargs): ...

A call for which `when` is false is the original call, with the original objects.
"""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any, TypeVar

import torch
import wrapt

from .. import _C
from .features import Feature

Function = Callable[..., Any]
Ours = TypeVar("Ours", bound=Function)


def always(*args: Any, **kwargs: Any) -> bool:
    """For a function whose every call can concern the xla device."""
    return True


def caller() -> FrameType:
    """For a patch: returns the frame that has called its stand-in."""
    return sys._getframe(3)


@dataclasses.dataclass(eq=False)
class Patch:
    owner: Any  # A module, a class, or "module[:class]" if we must not import it.
    name: str
    ours: Function  # Takes the original function, and then the call's arguments.
    when: Callable[..., bool]  # Takes the call's arguments, right or wrong.
    also_for: Collection[Feature] = ()
    is_on: bool = False
    _is_installed: bool = False
    _is_inherited: bool = False
    _original: Any = None
    _stand_in: Any = None

    def switch_on(self) -> None:
        self.is_on = True
        if self._is_installed or (owner := self._loaded_owner()) is None:
            return
        original = inspect.getattr_static(owner, self.name)
        self._is_inherited = self.name not in vars(owner)
        if original is not self._original:
            self._original, self._stand_in = original, self.wrapper_of(original)
        setattr(owner, self.name, self._stand_in)
        self._is_installed = True

    def switch_off(self) -> None:
        """A stand-in that another library has wrapped stays there, and passes each call on."""
        self.is_on = False
        owner = self._loaded_owner()
        if self._is_installed and vars(owner).get(self.name) is self._stand_in:
            if self._is_inherited:
                delattr(owner, self.name)
            else:
                setattr(owner, self.name, self._original)
            self._is_installed = False

    def wrapper_of(self, original: Any) -> Any:
        if isinstance(original, staticmethod):
            return staticmethod(self.wrapper_of(original.__func__))

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if self.is_on and self.when(*args, **kwargs):
                return self.ours(original, *args, **kwargs)
            return original(*args, **kwargs)

        if inspect.isbuiltin(original):  # Dynamo must take ours for a builtin too.
            return _C.as_builtin(self.name, stand_in, original)
        functools.update_wrapper(stand_in, original)
        # Pickle finds a function by these names, and the original may have been defined elsewhere.
        if inspect.isclass(owner := self._loaded_owner()):
            stand_in.__module__ = owner.__module__
            stand_in.__qualname__ = f"{owner.__qualname__}.{self.name}"
        elif inspect.ismodule(owner):
            stand_in.__module__, stand_in.__qualname__ = owner.__name__, self.name
        return stand_in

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
    owner: Any, name: str, *, when: Callable[..., bool], also_for: Collection[Feature] = ()
) -> Callable[[Ours], Ours]:
    """Declares the decorated function as a `Patch`."""

    def declare(ours: Ours) -> Ours:
        PATCHES.append(new := Patch(owner, name, ours, when, also_for))
        if isinstance(owner, str):
            wrapt.register_post_import_hook(new._catch_up, owner.partition(":")[0])
        return ours

    return declare


# Each makes a library of kernels for ops that can have no record, since they may not exist yet.
LIBRARIES: list[Callable[[], torch.library.Library]] = []
_registered: list[torch.library.Library] = []


def install() -> None:
    for each in PATCHES:
        each.switch_on()
    if not _registered:
        _registered.extend(make() for make in LIBRARIES)


def restore(needs: set[Feature]) -> None:
    while _registered:
        _registered.pop()._destroy()
    for each in reversed(PATCHES):
        each.switch_off()
    for each in PATCHES:
        if needs.intersection(each.also_for):
            each.switch_on()
