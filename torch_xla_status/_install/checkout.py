"""Keeps a checkout that has not been built from hiding the installed package."""

import importlib.util
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

_PACKAGE = "torch_xla_status"


def is_built(package_path: Iterable[str]) -> bool:
    return PathFinder.find_spec(f"{_PACKAGE}._C", list(package_path)) is not None


def import_installed_copy() -> None:
    """Makes the import that is under way give the first built package on `sys.path`."""
    for name in [name for name in sys.modules if name.startswith(f"{_PACKAGE}.")]:
        del sys.modules[name]
    for folder in sys.path:
        spec = PathFinder.find_spec(_PACKAGE, [folder])
        if spec and spec.loader and is_built(spec.submodule_search_locations or []):
            sys.modules[_PACKAGE] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return
    raise ImportError(
        f"{_PACKAGE} was found in {Path(__file__).parents[2]}, but its C++ part is not built for "
        f"Python {sys.version_info.major}.{sys.version_info.minor}. Install a wheel, or run "
        "`pip install .` in the checkout (`pip install -e .` to work on the code)."
    )
