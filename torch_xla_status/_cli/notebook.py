"""`%load_ext torch_xla_status`, which adds the magic `%checked on|nans|off`."""

import contextlib
from typing import Any

from .._debug.checking.block import checked
from .._errors import StatusError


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


def load_ipython_extension(shell: Any) -> None:
    switch = _Switch(shell)
    shell.register_magic_function(switch.set, magic_name="checked")
    shell.events.register("pre_run_cell", switch.before_cell)
    shell.events.register("post_run_cell", switch.after_cell)
