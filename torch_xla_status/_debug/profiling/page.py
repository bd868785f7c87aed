"""A profile as HTML, with no script and nothing to fetch. All text is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from ..observing.tables import size_text
from .labels import GRADIENTS, STATE, WEIGHTS
from .memory import ACTIVATIONS, INPUTS, SCRATCH

Timeline = Sequence[Mapping[str, int]]  # The bytes of each kind, moment by moment.

# From the bottom up, in Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = {
    WEIGHTS: "#0072b2",
    STATE: "#56b4e9",
    INPUTS: "#999999",
    GRADIENTS: "#009e73",
    SCRATCH: "#cc79a7",
    ACTIVATIONS: "#e69f00",
}
_WIDTH, _HEIGHT, _LEFT, _TOP = 640, 180, 90, 24
_CELL = "text-align:left;padding:2px 14px 2px 0;white-space:pre-wrap"


class Section(NamedTuple):
    lines: list[str]
    rows: Sequence[Sequence[str]] = ()  # The first is the heading.
    shown: int = 1 << 30  # How many follow the heading. A page has the others behind a click.


def _table(rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return (
            "<tr>" + "".join(f'<{tag} style="{_CELL}">{escape(c)}</{tag}>' for c in cells) + "</tr>"
        )

    body = row(rows[0], "th") + "".join(row(cells, "td") for cells in rows[1:])
    # A notebook would typeset what stands between two dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore" style="font-size:13px">{body}</table>'


def _chart(timeline: Timeline, limit: int | None) -> str:
    def total(moment: Mapping[str, int]) -> int:
        return sum(moment.values())

    peak = max(map(total, timeline))
    shown_limit = limit if limit and limit <= 3 * peak else 0
    top, count = max(peak, shown_limit, 1), min(len(timeline), _WIDTH)
    # Each column shows the most of its stretch, so no spike is lost.
    edges = [len(timeline) * column // count for column in range(count + 1)]
    columns = [max(timeline[edges[i] : edges[i + 1]], key=total) for i in range(count)]

    def x(column: float) -> float:
        return round(_LEFT + _WIDTH * column / count, 1)

    def y(size: float) -> float:
        return round(_TOP + _HEIGHT * (1 - size / top), 1)

    def text(left: float, height: float, words: str, anchor: str) -> str:
        place = f'x="{left}" y="{height}" text-anchor="{anchor}"'
        return f'<text {place} fill="currentColor">{words}</text>'

    bands, legend, heights = [], [], [0] * count
    for kind, colour in _COLOURS.items():
        if any(each.get(kind) for each in columns):
            heights = [old + each.get(kind, 0) for old, each in zip(heights, columns, strict=True)]
            steps = " ".join(f"{x(i)},{y(h)} {x(i + 1)},{y(h)}" for i, h in enumerate(heights))
            points = f"{x(0)},{y(0)} {steps} {x(count)},{y(0)}"
            bands.append(
                f'<polygon points="{points}" fill="{colour}"><title>{kind}</title></polygon>'
            )
            square = f'<span style="color:{colour}">&#9632;</span>'
            legend.append(f'<span style="white-space:nowrap">{square} {kind}</span>')
    at = x(heights.index(peak) + 0.5)
    anchor = "start" if at < _LEFT + _WIDTH / 2 else "end"
    parts = [
        *reversed(bands),  # Each is drawn over the taller ones.
        f'<line x1="{at}" x2="{at}" y1="{y(peak)}" y2="{y(0)}" stroke="currentColor"/>',
        f'<circle cx="{at}" cy="{y(peak)}" r="4" fill="currentColor"/>',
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
    drawing = f'<svg role="img" {size} font-size="12">{title}{"".join(parts)}</svg>'
    return f'{drawing}<p style="font-size:13px;margin-top:0">{" &nbsp; ".join(legend)}</p>'


def fragment(sections: Sequence[Section], timeline: Timeline, limit: int | None) -> str:
    parts: list[str] = []
    for number, (lines, rows, shown) in enumerate(sections):
        parts += (f'<p style="white-space:pre-wrap">{escape(line)}</p>' for line in lines)
        if rows:
            parts.append(_table(rows[: shown + 1]))
        if others := rows[shown + 1 :]:
            summary = f'<summary style="cursor:pointer">and {len(others)} more</summary>'
            parts.append(f"<details>{summary}{_table([rows[0], *others])}</details>")
        if number == 0 and timeline:
            parts.append(_chart(timeline, limit))
    return '<div style="font-family:sans-serif">' + "\n".join(parts) + "</div>"


def document(body: str) -> str:
    head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
    return f'<!doctype html>\n<html lang="en">{head}<title>Profile</title>\n{body}\n</html>\n'
