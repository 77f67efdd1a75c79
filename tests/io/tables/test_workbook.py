import datetime

import pytest
import xlsxwriter

from oddsmith.errors import OddsmithError, OddsmithWarning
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
def test_every_form_gives_the_clean_table(form, corner, book_of, heart_rows, heart_columns):
    table = book_of(SAME_TABLE[form](heart_rows), corner)
    assert table.read(table.names).to_pydict() == heart_columns


def test_late_text_is_refused_with_excels_row_number(book_of):
    table = book_of({"data": [["x", "y"], *[[1, 2]] * 1500, ["lost", 2]]}, corner=(3, 2))
    with pytest.raises(OddsmithError, match="'lost' on row 1505"):
        table.read(["x"])


def test_stored_numbers_are_never_ambiguous(book_of):
    table = book_of({"data": [["x", "y"], [1.234, "2,5"], ["NA", "3,5"], [5, "1,5"]]})
    assert table.read(["x", "y"]).to_pydict() == {"x": [1.234, None, 5], "y": [2.5, 3.5, 1.5]}


def test_dates_and_booleans(book_of):
    table = book_of({"data": [["day", "ill"], [datetime.date(2024, 3, 1), True]]})
    assert table.read(["ill"])["ill"].to_pylist() == [True]
    assert table.read(["day"], labels=["day"])["day"].to_pylist() == ["2024-03-01"]
    with pytest.raises(OddsmithError, match="'day' holds dates"):
        table.read(["day"])


def test_units_and_totals_are_refused(book_of, heart_rows):
    units = [heart_rows[0], ["years", None, None, "mmHg"], *heart_rows[1:]]
    with pytest.raises(OddsmithError, match="Row 2 looks like a row of units"):
        book_of({"data": units}).read(["sex"])
    totals = {"data": [*heart_rows, ["Total", None, None, 39902]]}
    with pytest.raises(OddsmithError, match="Row 305 looks like a row of totals"):
        book_of(totals).read(["rest_bp"])
    assert len(book_of(totals, skip_rows=305).read(["age"])) == 303
    grouped = [["site", "x"], ["a", 1.5], ["a", 2], ["a Total", 3.5], *[["b", 7]] * 3]
    with pytest.raises(OddsmithError, match="Row 4 looks like a subtotal"):
        book_of({"data": grouped}).read(["x"])


def test_rival_sheets_are_never_chosen_silently(book_of):
    sheets = {"train": [["x"], [1], [2]], "test": [["x"], [3]]}
    with pytest.raises(OddsmithError, match=r"'train', 'test' have the same columns.*--sheet"):
        book_of(sheets).read(["x"])
    for sheet in ("Test", 2, "2"):
        assert book_of(sheets, sheet=sheet).read(["x"])["x"].to_pylist() == [3]
    with pytest.raises(OddsmithError, match="no sheet 'other'"):
        book_of(sheets, sheet="other").read(["x"])
    with pytest.warns(OddsmithWarning, match="Read the sheet 'train'"):
        book_of(sheets | {"test": [["z"], [3]]}).read(["x"])
