"""Waits for a module that the program may import later. Importing it ourselves has effects."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_listeners: dict[str, list[Callable[[], None]]] = {}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path, target) if name in _listeners else None
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_tell(module: ModuleType) -> None:
            load(module)
            for listener in _listeners[name]:
                listener()

        spec.loader.exec_module = load_and_tell
        return spec


def after_import(name: str, listener: Callable[[], None]) -> None:
    if not _listeners:
        sys.meta_path.insert(0, _Finder)
    _listeners.setdefault(name, []).append(listener)
