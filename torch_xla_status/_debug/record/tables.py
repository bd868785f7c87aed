"""How the reports show places and rows."""

import os
from collections.abc import Sequence

_MOST_ROWS = 20


def short_place(file: str, line: int, module: str) -> str:
    where = f"{os.path.basename(file)}:{line}" if file else "an unknown line"
    return f"{where} in {module}" if module else where


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligns the columns of a heading and its first rows."""
    shown = rows[: _MOST_ROWS + 1]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    return lines + ([f"  and {len(rows) - len(shown)} more"] if len(rows) > len(shown) else [])
