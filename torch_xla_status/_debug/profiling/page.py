"""A profile as HTML, with no script and nothing to fetch. All text is escaped here."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from ..observing.tables import size_text

_WIDTH, _HEIGHT, _LEFT, _TOP = 640, 180, 90, 24
_CELL = "text-align:left;padding:2px 14px 2px 0;white-space:pre-wrap"


class Section(NamedTuple):
    lines: list[str]
    rows: Sequence[Sequence[str]] = ()  # The first is the heading.
    more: int = 0  # Rows that are left out, if it is positive.


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="{_CELL}">{escape(c)}</{tag}>' for c in cells) + "</tr>"
        )

    body = row(rows[0], "th") + "".join(row(cells, "td") for cells in rows[1:])
    # A notebook would typeset what stands between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore" style="font-size:13px">{body}</table>'


def _chart(timeline: list[int], limit: int | None) -> str:
    peak = max(timeline)
    shown_limit = limit if limit and limit <= 3 * peak else 0
    top, count = max(peak, shown_limit, 1), min(len(timeline), _WIDTH)
    # Each column shows the most of its stretch, so no spike is lost.
    edges = [len(timeline) * column // count for column in range(count + 1)]
    columns = [max(timeline[edges[column] : edges[column + 1]]) for column in range(count)]

    def x(column: float) -> float:
        return round(_LEFT + _WIDTH * column / count, 1)

    def y(size: float) -> float:
        return round(_TOP + _HEIGHT * (1 - size / top), 1)

    def text(left: float, height: float, words: str, anchor: str) -> str:
        place = f'x="{left}" y="{height}" text-anchor="{anchor}"'
        return f'<text {place} fill="currentColor">{words}</text>'

    steps = " ".join(f"{x(i)},{y(size)} {x(i + 1)},{y(size)}" for i, size in enumerate(columns))
    at = x(columns.index(peak) + 0.5)
    anchor = "start" if at < _LEFT + _WIDTH / 2 else "end"
    parts = [
        f'<polygon points="{x(0)},{y(0)} {steps} {x(count)},{y(0)}" fill="#5b8fd0"/>',
        f'<line x1="{at}" x2="{at}" y1="{y(peak)}" y2="{y(0)}" stroke="#d1495b"/>',
        f'<circle cx="{at}" cy="{y(peak)}" r="4" fill="#d1495b"/>',
        text(at, y(peak) - 9, f"peak: {size_text(peak)} in use", anchor),
        *(text(_LEFT - 6, y(size) + 4, size_text(size), "end") for size in (0, top / 2, top)),
        text(x(count / 2), y(0) + 18, "the step's instructions, in order", "middle"),
    ]
    if shown_limit:
        ends = f'x1="{x(0)}" x2="{x(count)}" y1="{y(shown_limit)}" y2="{y(shown_limit)}"'
        parts.append(f'<line {ends} stroke="currentColor" stroke-dasharray="5 4"/>')
        parts.append(text(x(count) + 4, y(shown_limit) + 4, "limit", "start"))
    width, height = _LEFT + _WIDTH + 40, _TOP + _HEIGHT + 26
    size = f'viewBox="0 0 {width} {height}" style="width:100%;max-width:{width}px"'
    title = "<title>Memory over the step</title>"
    return f'<svg role="img" {size} font-size="12">{title}{"".join(parts)}</svg>'


def fragment(sections: Sequence[Section], timeline: list[int], limit: int | None) -> str:
    parts: list[str] = []
    for number, (lines, rows, more) in enumerate(sections):
        parts += (f'<p style="white-space:pre-wrap">{escape(line)}</p>' for line in lines)
        if rows:
            parts.append(_table(rows) + f"<p>and {more} more</p>" * (more > 0))
        if number == 0 and timeline:
            parts.append(_chart(timeline, limit))
    return '<div style="font-family:sans-serif">' + "\n".join(parts) + "</div>"


def document(body: str) -> str:
    head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    return f'<!doctype html>\n<html lang="en">{head}<title>Profile</title>\n{body}\n</html>\n'
