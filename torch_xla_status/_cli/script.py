"""Runs a program as the interpreter would, in a `__main__` module that lasts until the exit."""

import builtins
import importlib.machinery
import importlib.util
import linecache
import os
import pkgutil
import runpy
import sys
from types import ModuleType


def _new_main() -> ModuleType:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    return main


def _start_path_with(folder: str) -> None:
    """With -P, the interpreter has put no folder there, and would put none."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder


def run_module(name: str, args: list[str]) -> None:
    sys.argv = ["-m", *args]
    _start_path_with(os.getcwd())
    _new_main()
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


def run_path(path: str, args: list[str]) -> None:
    """`path` is a file, a pipe, "-" for stdin, or a folder or an archive with a `__main__.py`."""
    sys.argv = [path, *args]
    main, absolute = _new_main(), os.path.abspath(path)
    can_be_read_twice = os.path.isfile(path) or os.path.isdir(path)
    if can_be_read_twice and pkgutil.get_importer(absolute):
        sys.path[:1] = [absolute]
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        return
    if path == "-":
        file, source = "<stdin>", sys.stdin.buffer.read()
        _start_path_with("")
    else:
        with open(path, "rb") as stream:
            file, source = absolute, stream.read()
        _start_path_with(os.path.dirname(os.path.realpath(path)))
    is_compiled = source.startswith(importlib.util.MAGIC_NUMBER)
    machinery = importlib.machinery
    loader = (machinery.SourcelessFileLoader if is_compiled else machinery.SourceFileLoader)(
        "__main__", file
    )
    vars(main).update(__file__=file, __cached__=None, __loader__=loader)
    code = loader.get_code("__main__") if is_compiled else compile(source, file, "exec")
    if not can_be_read_twice:  # Errors quote the user's lines.
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
        linecache.cache[file] = len(source), None, lines, file
    exec(code or "", vars(main))
