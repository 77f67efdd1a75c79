"""Write a table as a Word document, with the three rules that journals ask for."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt

from oddsmith.errors import OddsmithError
from oddsmith.report.tables.typesetting import Sheet

_MOST_COLUMNS, _MOST_CELLS = 63, 20_000  # Word's own limit; and about ten seconds
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_LONGEST_UNWRAPPED = 34  # characters
# In points: the text, its average character, a cell's two margins, a level's indent, the margin.
_SIZE, _CHARACTER, _PADDING, _INDENT, _MARGIN = 9, 4.6, 12, 10, 54


def write_word(sheet: Sheet, path: Path) -> None:
    n_rows, n_columns = len(sheet.rows), len(sheet.header)
    if n_columns > _MOST_COLUMNS or n_rows * n_columns > _MOST_CELLS:
        raise OddsmithError(
            f"A table of {n_rows:,} rows by {n_columns:,} columns is too large for Word. "
            "Write it as .xlsx or .csv."
        )
    document = docx.Document()
    about, style = document.core_properties, document.styles["Normal"]
    about.author = about.comments = ""
    about.created = about.modified = datetime.now(UTC)
    style.font.name, style.font.size = "Arial", Pt(_SIZE)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style.paragraph_format.line_spacing = 1
    if sheet.title:
        title = _filled(document.add_paragraph(), sheet.title, is_bold=True)
        title.keep_with_next, title.space_after = True, Pt(6)

    widths = _widths(sheet, document.sections[0])
    table = document.add_table(0, n_columns)
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    for number, (depth, texts) in enumerate([(0, sheet.header), *sheet.outline()]):
        row = table.add_row()
        for name in ["w:cantSplit", *["w:tblHeader"] * (number == 0)]:  # repeated on each page
            row._tr.get_or_add_trPr().append(OxmlElement(name))
        for at, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            is_bold = number == 0 or (at == 0 and sheet.is_heading(depth))
            paragraph = _filled(cell.paragraphs[0], text, is_bold=is_bold)
            paragraph.alignment = getattr(WD_ALIGN_PARAGRAPH, sheet.alignment(at).upper())
            paragraph.left_indent = Pt(_INDENT * depth * (at == 0))
            if number in (0, n_rows):
                _rule(cell, ["top", "bottom"] if number == 0 else ["bottom"])
    for note in sheet.notes:
        _filled(document.add_paragraph(), note, size=_SIZE - 1).space_before = Pt(3)
    document.save(str(path))


def _filled(paragraph: Any, text: str, *, is_bold: bool = False, size: int | None = None) -> Any:
    """Put text in a paragraph, and return the paragraph's format."""
    run = paragraph.add_run(_NOT_XML.sub("\ufffd", text))
    run.bold, run.font.size = is_bold or None, size and Pt(size)
    return paragraph.paragraph_format


def _widths(sheet: Sheet, page: Any) -> list[float]:
    """Room for each cell and each word of the header. A wide table turns the page sideways."""
    widths = []
    for at, name in enumerate(sheet.header):
        lengths = [*(len(row[at]) for row in sheet.rows), *(len(word) + 1 for word in name.split())]
        longest = min(max(lengths, default=1), _LONGEST_UNWRAPPED)
        widths.append(_PADDING + _CHARACTER * longest * (1.1 if at == 0 else 1))
    page.left_margin = page.right_margin = Pt(_MARGIN)
    spare = max(0, widths[0] - 90)  # names can wrap
    if sum(widths) - spare > page.page_width.pt - 2 * _MARGIN:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    room = page.page_width.pt - 2 * _MARGIN
    widths[0] -= min(spare, max(0, sum(widths) - room))
    return [width * min(room / sum(widths), 1.5) for width in widths]


def _rule(cell: Any, edges: list[str]) -> None:
    """python-docx has no call for borders."""
    borders = OxmlElement("w:tcBorders")
    for edge in edges:
        borders.append(OxmlElement(f"w:{edge}", {qn("w:val"): "single", qn("w:sz"): "8"}))
    cell._tc.get_or_add_tcPr().append(borders)
