import pickle

import pytest

from oddsmith.errors import OddsmithError
from oddsmith.io.tables import open_table


def test_unused_columns_cannot_cause_a_refusal(table_of):
    table = table_of("x,when,mix,sex,a,a\n1,2024-01-01,1,Male,1,1\n2,2024-01-02,b,male,2,2\n")
    assert table.read(["x"]).to_pydict() == {"x": [1, 2]}


def test_a_repeated_name_is_refused_when_used(table_of):
    with pytest.raises(OddsmithError, match="Columns 1 and 3 are each named 'a'"):
        table_of("a,b,a\n1,2,3\n").read(["a"])


def test_empty_columns_are_known_however_late_a_value_comes(table_of, small_chunks):
    table = table_of("x,never,late\n" + "1,,\n" * 3000 + "1, ,2\n")
    assert table.empty_names == {"never"}


@pytest.mark.parametrize("units", ["years,-,mmHg", "-,-,-", "(years),,(mmHg)"])
def test_a_row_of_units_is_refused_whichever_columns_are_used(units, table_of):
    text = f"age,sex,bp\n{units}\n50,male,120\n60,female,130\n70,male,140\n"
    with pytest.raises(OddsmithError, match=r"Line 2 looks like a row of units.*--skip-rows 2"):
        table_of(text).read(["sex"])
    assert table_of(text, skip_rows=2).read(["age"])["age"].to_pylist() == [50, 60, 70]


def test_the_header_can_be_named(table_of):
    table = table_of("a,b\nx,y\n1,2\n3,4\n", header=2)
    assert table.read(table.names).to_pydict() == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize("caption", ["Total", "GRAND TOTAL:", "", "All"])
def test_a_row_of_totals_is_refused_although_its_caption_is_unused(caption, table_of):
    text = "id,x,z\n" + "".join(f"p{i},{i},1\n" for i in range(20)) + f"{caption},190,20\n"
    table = table_of(text)
    for read in (table.read, lambda columns: list(table.batches(columns))):
        with pytest.raises(OddsmithError, match=r"Line 22 .* totals.*--skip-rows 22"):
            read(["x", "z"])
    assert len(table_of(text, skip_rows=22).read(["x"])) == 20
    assert len(table_of(text, skip_rows=[]).read(["x"])) == 21


def test_data_that_resembles_totals_is_read(table_of):
    assert len(table_of("x,y\n1,2\n2,4\n3,6\n").read(["x", "y"])) == 3
    assert len(table_of("knee,x\ntotal,1\npartial,5\npartial,2\ntotal,3\n").read(["x"])) == 4
    assert len(table_of("rating,x\ngood,1\nbad,5\ngood,2\naverage,3\n").read(["x"])) == 4


def test_a_row_stays_if_any_column_has_a_value(table_of):
    table = table_of("id,x\nA,1\n,\nB,\nAnn Lee,\n")
    assert table.read(["x"])["x"].to_pylist() == [1, None, None]


def test_cells_come_as_the_file_has_them(table_of):
    ((parsed, cells),) = table_of(",id,x,\nr1,007,1.50,\n").batches_with_cells(["x"])
    assert parsed.to_pydict() == {"x": [1.5]}
    assert cells.to_pydict() == {"": ["r1"], "id": ["007"], "x": ["1.50"]}


def test_opening_reads_nothing_and_a_missing_file_gets_a_hint(tmp_path):
    (tmp_path / "heart.csv").write_text("x\n1\n")
    table = open_table(tmp_path / "haert.csv")
    with pytest.raises(OddsmithError, match=r"no such file. Did you mean 'heart.csv'"):
        table.read(["x"])
    with pytest.raises(OddsmithError, match="directory"):
        open_table(tmp_path).read(["x"])


def test_an_opened_table_can_be_pickled(table_of):
    table = table_of("x\n1\n")
    assert table.read(["x"]) == pickle.loads(pickle.dumps(table)).read(["x"])


@pytest.mark.parametrize(
    "options",
    [{"sep": ";;"}, {"decimal": ";"}, {"header": 0}, {"skip_rows": [-1]}, {"encoding": "rot13"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OddsmithError, match=next(iter(options))):
        open_table("data.csv", **options)


@pytest.mark.parametrize("caption", ["Subtotal", "{} Total", "Sum of {}:"])
def test_subtotals_are_refused_and_all_listed(caption, table_of):
    north, south = caption.format("north"), caption.format("south")
    text = (
        f"site;year;x;y\nnorth;2020;1,5;1\nnorth;2020;2,25;0\n{north};2020;3,75;1\n\n"
        f"south;2021;4;1\nsouth;2021;;1\nsouth;2021;2;1\n{south};2021;6;3\nGrand total;;9,75;4\n"
    )
    table = table_of(text)
    for read in (table.read, lambda columns: list(table.batches(columns))):
        with pytest.raises(OddsmithError, match=r"Line 4 .* subtotal.*--skip-rows 4,9,10`"):
            read(["y"])
    assert len(table_of(text, skip_rows=[4, 9, 10]).read(["x"])) == 5


@pytest.mark.parametrize(
    "rows",
    [
        "none,61,1 none,55,0 subtotal,70,1 none,48,0 total,66,1 none,59,1",
        "none,,1 none,,0 subtotal,,1 none,,1 total,,1 none,,1",
        "a,10,1 b,20,2 c,30,3 a,10,1 b,20,2 c,30,3",
        "none,1, none,2, total,3, none,2, total,1, none,3,",
    ],
)
def test_a_caption_or_a_sum_alone_is_no_subtotal(rows, table_of):
    assert len(table_of("\n".join(["surgery,x,y", *rows.split() * 2])).read(["x", "y"])) == 12


def test_all_the_rows_of_a_summary_are_listed(table_of):
    table = table_of("id,x\na,1\nb,2\nc,6\nTotal,9\nMean,3\n")
    with pytest.raises(OddsmithError, match="--skip-rows 5,6`"):
        table.read(["x"])
