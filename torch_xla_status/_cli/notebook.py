"""The magics that `%load_ext torch_xla_status` adds, and our traces under an old IPython."""

import contextlib
import functools
import re
import sys
from typing import Any

from .._debug.checking.block import checked
from .._debug.profiling.block import profile
from .._errors import StatusError

_FIRST_TO_SHOW_NOTES = (8, 14)


class _Switch:
    """Runs each cell in a block of its own, so that a cell shows its own errors."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._mode = shell, "off"
        self._blocks = contextlib.ExitStack()

    def set(self, line: str) -> None:
        """%checked on|nans|off: runs the cells that follow under checked(), or stops doing so."""
        from IPython.core.error import UsageError

        mode = line.strip() or "on"
        if mode not in ("on", "nans", "off"):
            raise UsageError(f"expected `%checked on`, `nans` or `off`, got `{mode}`.")
        self._mode = mode

    def before_cell(self, _: Any) -> None:
        if self._mode != "off":
            self._blocks.enter_context(checked(nans=self._mode == "nans"))

    def after_cell(self, result: Any) -> None:
        try:
            self._blocks.close()
        except StatusError as error:
            if result.success:
                result.error_in_exec = error
                self._shell.showtraceback()
                _show_notes(result)


def _show_notes(result: Any) -> None:
    error = getattr(result, "error_in_exec", None)
    if (
        isinstance(error, StatusError)
        and sys.modules["IPython"].version_info < _FIRST_TO_SHOW_NOTES
    ):
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)


def show_notes_if_hidden() -> None:
    """A plain import in a notebook does this too."""
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        shell.events.register("post_run_cell", _show_notes)


def _doctor(line: str) -> None:
    """%doctor [--ops]: `torch-xla-status doctor` in the kernel, which may hold the only TPU."""
    from IPython.core.error import UsageError

    from .doctor import doctor

    if line.strip() not in ("", "--ops"):
        raise UsageError(f"expected `%doctor` or `%doctor --ops`, got `{line.strip()}`.")
    doctor(tries_ops=bool(line.strip()))


def _profile(shell: Any, line: str, cell: str) -> Any:
    """%%profile [--no-run] [--memory BYTES]: runs the cell under profile(), for its report."""
    from IPython.core.error import UsageError

    found = re.fullmatch(
        r"((?: --no-run)?)(?: --memory (\d[\d_.e]*))?", f" {line.strip()}".rstrip()
    )
    if not found:
        raise UsageError(f"expected `%%profile [--no-run] [--memory BYTES]`, got `{line.strip()}`.")
    with profile(run=not found[1], memory=int(float(found[2])) if found[2] else None) as report:
        source = shell.transform_cell(cell)
        exec(
            compile(source, shell.compile.cache(source), "exec"),
            shell.user_global_ns,
            shell.user_ns,
        )
    return report


def load_ipython_extension(shell: Any) -> None:
    switch = _Switch(shell)
    shell.register_magic_function(switch.set, magic_name="checked")
    shell.register_magic_function(_doctor, magic_name="doctor")
    profile_cell = functools.wraps(_profile)(functools.partial(_profile, shell))
    shell.register_magic_function(profile_cell, magic_kind="cell", magic_name="profile")
    shell.events.register("pre_run_cell", switch.before_cell)
    shell.events.register("post_run_cell", switch.after_cell)
