import datetime
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter

import oddsmith as om
from oddsmith.errors import OddsmithError
from oddsmith.io.tables import open_table


@pytest.fixture
def book_of(tmp_path):
    def write(sheets, corner=(0, 0), **options):
        path = tmp_path / "data.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(corner[0] + index, corner[1], row)
        return open_table(path, **options)

    return write


@pytest.fixture
def heart_rows(heart_columns):
    return [list(heart_columns), *map(list, zip(*heart_columns.values(), strict=True))]


def as_text(rows, decimal):
    return [[v if v is None else f" {v} ".replace(".", decimal) for v in row] for row in rows]


SAME_TABLE = {
    "plain": lambda rows: {"data": rows},
    "title and notes": lambda rows: {
        "data": [["Heart study"], ["Rows", 303], [], *rows, [], ["Source: the clinic"]]
    },
    "empty rows and columns": lambda rows: {
        "data": [[*row[:2], None, *row[2:]] for row in [*rows[:9], [], *rows[9:]]]
    },
    "numbers as text": lambda rows: {"data": as_text(rows, ".")},
    "some as text with commas": lambda rows: {"data": rows[:99] + as_text(rows[99:], ",")},
    "gaps spelled out": lambda rows: {
        "data": [["#N/A" if v is None else v for v in row] for row in rows]
    },
    "behind a cover": lambda rows: {"cover": [["Heart"], ["Year", 1988]], "x": [], "data": rows},
}


@pytest.mark.parametrize("corner", [(0, 0), (3, 2)])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_table(form, corner, book_of, heart_rows, heart_columns, read):
    table = book_of(SAME_TABLE[form](heart_rows), corner)
    assert read(table) == heart_columns


def test_late_text_is_refused_with_excels_row_number(book_of, read):
    table = book_of({"data": [["x", "y"], *[[1, 2]] * 1500, ["lost", 2]]}, corner=(3, 2))
    with pytest.raises(OddsmithError, match="'lost' on row 1505"):
        read(table, "x")


def test_stored_numbers_are_never_ambiguous(book_of, read):
    table = book_of({"data": [["x", "y"], [1.234, "2,5"], ["NA", "3,5"], [5, "1,5"]]})
    assert read(table, "x", "y") == {"x": [1.234, None, 5], "y": [2.5, 3.5, 1.5]}


def test_dates_and_booleans(book_of, read):
    table = book_of({"data": [["day", "ill"], [datetime.date(2024, 3, 1), True]]})
    assert read(table, "ill")["ill"] == [True]
    assert read(table, "day", labels=["day"])["day"] == ["2024-03-01"]
    with pytest.raises(OddsmithError, match="'day' holds dates"):
        read(table, "day")


def test_units_are_left_out_and_totals_refused(book_of, heart_rows, read):
    units = [heart_rows[0], ["years", None, None, "mmHg"], *heart_rows[1:]]
    assert len(read(book_of({"data": units}), "sex")["sex"]) == 303
    totals = {"data": [*heart_rows, ["Total", None, None, sum(row[3] for row in heart_rows[1:])]]}
    with pytest.raises(OddsmithError, match="Row 305 looks like a row of totals"):
        read(book_of(totals), "rest_bp")
    assert len(read(book_of(totals, skip_rows=305), "age")["age"]) == 303
    grouped = [["site", "x"], ["a", 1.5], ["a", 2], ["a Total", 3.5], *[["b", 7]] * 3]
    with pytest.raises(OddsmithError, match="Row 4 looks like a row of totals"):
        read(book_of({"data": grouped}), "x")


def test_rival_sheets_are_never_chosen_silently(book_of, read):
    sheets = {"train": [["x"], [1], [2]], "test": [["x"], [3]]}
    with pytest.raises(OddsmithError, match=r"'train', 'test' have the same columns.*--sheet"):
        read(book_of(sheets), "x")
    for sheet in ("Test", 2, "2"):
        assert read(book_of(sheets, sheet=sheet), "x")["x"] == [3]
    with pytest.raises(OddsmithError, match="no sheet 'other'"):
        read(book_of(sheets, sheet="other"), "x")
    assert "Read the sheet 'train'" in read(book_of(sheets | {"test": [["z"], [3]]})).notes


def test_merged_cells_hold_their_value_but_a_title_is_no_header(tmp_path, read):
    book = openpyxl.Workbook()
    rows = [["Title"], ["g", "x", "y"], ["a", 1, 2], [None, 3], ["b", 4, 5], ["Source: our own"]]
    for row in rows:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "B4:C4", "A6:C6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    expected = {"g": ["a", "a", "b"], "x": [1, 3, 4], "y": [2, 3, 5]}
    assert read(open_table(tmp_path / "t.xlsx")) == expected


def test_a_formula_without_a_stored_value_is_refused_when_used(tmp_path, read):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [["x", "twice"], [1, 2], [2, "=A3*2"]]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read(open_table(tmp_path / "t.xlsx"), "x") == {"x": [1, 2]}
    with pytest.raises(OddsmithError, match="Cell B3, in column 'twice', has a formula"):
        read(open_table(tmp_path / "t.xlsx"))


def test_a_sheet_without_a_header_takes_names(book_of, read):
    sheets = {"data": [["a", 1.5], ["b", 2.5], ["a", 3.5]]}
    with pytest.raises(OddsmithError, match="no header"):
        read(book_of(sheets))
    assert read(book_of(sheets, (3, 2), names=["g", "x"]))["x"] == [1.5, 2.5, 3.5]


def test_an_opendocument_sheet_is_read(tmp_path):
    def row(kind, values):
        cell = f'<table:table-cell office:value-type="{kind}" {{}}><text:p>{{}}</text:p>'
        marks = [f'office:value="{value}"' * (kind == "float") for value in values]
        cells = "</table:table-cell>".join(map(cell.format, marks, values))
        return f"<table:table-row>{cells}</table:table-cell></table:table-row>"

    rows = row("string", "xy") + "".join(row("float", pair) for pair in [(1, 2), (2, 3), (4, 9)])
    with ZipFile(tmp_path / "doses.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f'<table:table table:name="doses">{rows}</table:table>')
    assert om.linear("y ~ x", tmp_path / "doses.ods").coef["x"] == pytest.approx(17 / 7)
