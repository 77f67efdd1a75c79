"""A few kinds of content, and how each looks in a terminal and in a notebook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from rich.cells import cell_len, chop_cells

WIDTH = 80

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    """Lines that belong together; each is wrapped by itself."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Grid:
    """A table. The first column is text; a row with only that cell heads those below it."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    name_width: int = 8  # the least that the first column is wrapped to


Content = Heading | Paragraph | Grid


def printable(text: str) -> str:
    """Spell out control characters, so that a name in the data cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def as_text(document: Sequence[Content]) -> str:
    lines: list[str] = []
    for before, content in zip([None, *document], document, strict=False):
        if before is not None and not isinstance(before, Heading):
            lines.append("")
        match content:
            case Heading(text):
                lines += _wrapped(text, WIDTH)
            case Paragraph(sentences):
                lines += [line for sentence in sentences for line in _wrapped(sentence, WIDTH)]
            case Grid():
                lines += _grid_lines(content)
    return "\n".join(lines)


def _wrapped(text: str, width: int) -> list[str]:
    indent = " " * (len(text) - len(text.lstrip(" ")))
    lines, room = [""], width - len(indent)
    for word in printable(text).split():
        for piece in chop_cells(word, room):
            if lines[-1] and cell_len(lines[-1]) + 1 + cell_len(piece) > room:
                lines.append("")
            lines[-1] += f" {piece}" if lines[-1] else piece
    return [indent + line for line in lines]


def _grid_lines(grid: Grid) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (grid.header, *grid.rows)]
    full = [row for row in rows if len(row) > 1]
    widths = [max(cell_len(row[at]) for row in full) for at in range(len(grid.header))]
    widths[0] = min(widths[0], max(grid.name_width, WIDTH - sum(width + 2 for width in widths[1:])))
    lines = []
    for first, *cells in rows:
        *above, last = _wrapped(first, widths[0] if cells else WIDTH)
        padded = zip(cells, widths[1:], strict=False)
        figures = "".join(" " * (2 + width - cell_len(cell)) + cell for cell, width in padded)
        lines += [*above, (last + " " * (widths[0] - cell_len(last)) + figures).rstrip()]
    lines.insert(len(_wrapped(rows[0][0], widths[0])), "-" * (sum(widths) + 2 * len(widths) - 2))
    return lines


def as_html(document: Sequence[Content]) -> str:
    # The classes keep MathJax, in a notebook, from reading a name such as $x$ as mathematics.
    parts = ['<div class="oddsmith tex2jax_ignore mathjax_ignore">']
    for content in document:
        match content:
            case Heading(text):
                parts.append(f"<h4>{escape(text)}</h4>")
            case Paragraph(lines):
                parts.append(f"<p>{'<br>'.join(map(escape, lines))}</p>")
            case Grid(header, rows):
                body = "".join(_html_row(row, "td", len(header)) for row in rows)
                head = _html_row(header, "th", len(header))
                parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
    return "\n".join([*parts, "</div>"])


def _html_row(row: Sequence[str], tag: str, n_columns: int) -> str:
    first, *cells = row
    indent = ";padding-left:2em" if first.startswith(" ") else ""
    span = "" if cells else f' colspan="{n_columns}"'
    rest = "".join(f'<{tag} style="text-align:right">{escape(cell)}</{tag}>' for cell in cells)
    text = f'<{tag}{span} style="text-align:left{indent}">{escape(first.strip())}</{tag}>'
    return f"<tr>{text}{rest}</tr>"
