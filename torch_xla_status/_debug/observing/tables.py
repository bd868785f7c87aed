"""How the reports show places, sizes and rows."""

import os
import re
from collections.abc import Sequence

_MOST_ROWS = 20


def short_place(file: str, line: int, module: str, library: str = "", library_line: int = 0) -> str:
    where = f"{os.path.basename(file)}:{line}" if file else "an unknown line"
    if library:
        where += f" via {os.path.basename(library)}:{library_line}"
    return f"{where} in {module}" if module else where


def any_layer(module: str) -> str:
    """Turns `layers.3.mlp` into `layers.*.mlp`."""
    return re.sub(r"(?<![^.])\d+(?![^.])", "*", module)


def size_text(size: float) -> str:
    units = ["KiB", "MiB", "GiB", "TiB"]
    power = min((int(size).bit_length() - 1) // 10, len(units))
    return f"{size / 1024**power:,.2f} {units[power - 1]}" if power > 0 else f"{size:.0f} B"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligns the columns of a heading and its first rows."""
    shown = rows[: _MOST_ROWS + 1]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    return lines + ([f"  and {len(rows) - len(shown)} more"] if len(rows) > len(shown) else [])
