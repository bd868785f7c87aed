"""Shows the error that has ended a script, without the extension's own frames."""

import sys
from types import TracebackType

from .._errors import StatusError

_COMMAND = "torch_xla_status._cli."


def _module_of(entry: TracebackType) -> str:
    return entry.tb_frame.f_globals.get("__name__") or ""


def show(error: Exception) -> None:
    """A StatusError's trace says where in the extension it arose, and its message has the cause."""
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    hidden: tuple[str, ...] = (_COMMAND,)
    if isinstance(error, StatusError):
        hidden = ("torch_xla_status.", "contextlib")
        notes = vars(error).get("__notes__", [])
        notes[:] = (note.replace(f" (error: {error.message})", "") for note in notes)
        if error.__cause__:
            error.__cause__ = None
    shown = None
    for entry in reversed(entries):
        if not _module_of(entry).startswith(hidden):
            shown = TracebackType(shown, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    sys.excepthook(type(error), error.with_traceback(shown), shown)
