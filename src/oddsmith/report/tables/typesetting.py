"""Set a table of text as Markdown, LaTeX or HTML. No cell can become markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from oddsmith.report.tables.paper_table import INDENT

_MARKUP = re.compile(r"[\\`*\[\]|]|(?<![^\W_])_|_(?![^\W_])")
_NOT_ALWAYS_ESCAPABLE = re.compile(r"<(?![\d ])|[&$~@]|:(?=//)")  # these are written as entities
_BLOCK_START = re.compile(r"^(\d*)([#>+=.)-])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a line break, these would be its arguments
    | {"−": "$-$", "×": r"$\times$", "∞": r"$\infty$", "≤": r"$\le$", "≥": r"$\ge$"}
)


@dataclass(frozen=True)
class Sheet:
    """Cells without control characters, and what stands above and below them."""

    header: list[str]
    rows: list[list[str]]
    is_text: list[bool]  # for each column; others hold one number in each cell
    title: str = ""
    notes: Sequence[str] = ()
    is_outline: bool = False  # a paper's table: names are indented, and figures are text

    def outline(self) -> list[tuple[int, list[str]]]:
        """Each row with its depth, in place of the spaces that gave it."""
        if not self.is_outline:
            return [(0, row) for row in self.rows]
        split = ((first, first.lstrip(" "), rest) for first, *rest in self.rows)
        return [((len(a) - len(b)) // len(INDENT), [b, *rest]) for a, b, rest in split]

    def is_heading(self, depth: int) -> bool:
        return self.is_outline and depth == 0

    def alignment(self, column: int) -> str:
        if self.is_outline:
            return "center" if column else "left"
        return "left" if self.is_text[column] else "right"


def markdown(sheet: Sheet) -> str:
    def escaped(cell: str) -> str:
        cell = _NOT_ALWAYS_ESCAPABLE.sub(lambda found: f"&#{ord(found[0])};", cell)
        return _MARKUP.sub(r"\\\g<0>", cell)

    def paragraph(text: str) -> str:
        return _BLOCK_START.sub(r"\1\\\2", escaped(text.strip()))

    cells = [list(map(escaped, sheet.header))]
    for depth, row in sheet.outline():
        first, *rest = map(escaped, row)
        is_bold = sheet.is_heading(depth) and first
        cells.append([f"**{first}**" if is_bold else "&emsp;" * depth + first, *rest])
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    is_left = [sheet.alignment(at) == "left" for at in range(len(widths))]
    rule = [
        ":" + "-" * (w - 1) if left else "-" * (w - 1) + ":"
        for w, left in zip(widths, is_left, strict=True)
    ]
    lines = []
    for row in (cells[0], rule, *cells[1:]):
        padded = zip(row, widths, is_left, strict=True)
        lines.append(" | ".join(c.ljust(w) if left else c.rjust(w) for c, w, left in padded))
    above = f"{paragraph(sheet.title)}\n\n" * bool(sheet.title)
    below = "".join(f"\n{paragraph(note)}\n" for note in sheet.notes)
    return above + "".join(f"| {line} |\n" for line in lines) + below


def latex(sheet: Sheet) -> str:
    def typeset(cell: str, as_text: bool = True) -> str:
        if as_text or not cell:
            return cell.translate(_LATEX).replace("--", "-{}-")
        number = re.sub(r"e\+?(-?)0*(\d+)$", r" \\times 10^{\1\2}", cell)
        return "$" + number.replace("inf", r"\infty").replace(",", "{,}") + "$"

    body = []
    for depth, row in sheet.outline():
        first, *rest = map(typeset, row, sheet.is_text)
        first = rf"\textbf{{{first}}}" if sheet.is_heading(depth) else r"\quad " * depth + first
        body.append(" & ".join([first, *rest]) + r" \\")
    head = " & ".join(map(typeset, sheet.header))
    sides = "".join(sheet.alignment(at)[0] for at in range(len(sheet.header)))
    lines = [rf"\noindent\textbf{{{typeset(sheet.title)}}}\par"] * bool(sheet.title)
    lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", head + r" \\", r"\midrule", *body]
    lines += [r"\bottomrule", r"\end{tabular}"]
    lines += [rf"\par\noindent{{\footnotesize {typeset(note)}\par}}" for note in sheet.notes]
    return "\n".join([*lines, ""])


def html(sheet: Sheet) -> str:
    """A whole page. What must survive pasting into a word processor is styled inline."""
    from jinja2 import Environment

    page = files("oddsmith.report.tables").joinpath("table.html").read_text("utf-8")
    return Environment(autoescape=True, trim_blocks=True).from_string(page).render(sheet=sheet)
