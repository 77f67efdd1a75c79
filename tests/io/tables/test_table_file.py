import pickle

import numpy as np
import pandas as pd
import pytest

from oddsmith.errors import OddsmithError
from oddsmith.io.tables import open_table


def test_unused_columns_cannot_cause_a_refusal(table_of, read):
    table = table_of("x,when,mix,sex,a,a\n1,2024-01-01,1,Male,1,1\n2,2024-01-02,b,male,2,2\n")
    assert read(table, "x") == {"x": [1, 2]}


def test_a_repeated_name_is_refused_when_used(table_of, read):
    with pytest.raises(OddsmithError, match="2 columns that could be 'a'"):
        read(table_of("a,b,a\n1,2,3\n"), "a")


@pytest.mark.parametrize("units", ["years,-,mmHg", "-,-,-", "(years),,(mmHg)"])
def test_a_row_of_units_is_left_out_with_a_note(units, table_of, read):
    found = read(table_of(f"age,sex,bp\n{units}\n50,male,120\n60,female,130\n70,male,140\n"))
    assert found["age"] == [50, 60, 70]
    assert "Line 2 was left out" in found.notes


def test_a_first_row_that_could_be_data_is_never_left_out(table_of, read):
    with pytest.raises(OddsmithError, match="'lost' on line 2"):
        read(table_of("age,sex,bp\nlost,male,lost\n50,male,120\n60,female,130\n70,male,140\n"))
    with pytest.raises(OddsmithError, match="Line 2 looks like a second header"):
        read(table_of("a,b\nDo you smoke?,Do you drink?\n" + "yes,no\nno,yes\n" * 10))


def test_the_header_can_be_named(table_of, read):
    table = table_of("a,b\nx,y\n1,2\n3,4\n", header=2)
    assert read(table) == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize("caption", ["Total", "GRAND TOTAL:", "", "All"])
def test_a_row_of_totals_is_refused_although_its_caption_is_unused(caption, table_of, read):
    text = "id,x,z\n" + "".join(f"p{i},{i},1\n" for i in range(20)) + f"{caption},190,20\n"
    table = table_of(text)
    with pytest.raises(OddsmithError, match=r"Line 22 .* totals.*--skip-rows 22"):
        read(table, "x", "z")
    assert len(read(table_of(text, skip_rows=22), "x")["x"]) == 20
    assert len(read(table_of(text, skip_rows=[]), "x")["x"]) == 21


def test_data_that_resembles_totals_is_read(table_of, read):
    assert len(read(table_of("x,y\n1,2\n2,4\n3,6\n"), "x", "y")["x"]) == 3
    assert len(read(table_of("knee,x\ntotal,1\npartial,5\npartial,2\ntotal,3\n"), "x")["x"]) == 4
    assert len(read(table_of("rating,x\ngood,1\nbad,5\ngood,2\naverage,3\n"), "x")["x"]) == 4


@pytest.mark.parametrize(
    ("below", "n_rows"),
    [
        ("Ann Lee Smith,\n", 3),
        ("no chest pain,\n", 3),
        ("\nno chest pain,\n", 3),
        ("\nknown to the model\n", 3),
        (",\nB,\n", 3),
        ("Source: the clinic,\n", 2),
        ("\nfrom the clinic\n", 2),
    ],
)
def test_a_row_stays_unless_it_cannot_be_data(below, n_rows, table_of, read):
    table = table_of("g,x\nno chest pain,1\nA,2\n" + below)
    found = read(table, levels={"g": ["known to the model"]})
    assert len(found["x"]) == n_rows
    assert ("Left out" in found.notes) == (n_rows == 2)


def test_opening_reads_nothing_and_a_missing_file_gets_a_hint(tmp_path, read):
    (tmp_path / "heart.csv").write_text("x\n1\n")
    table = open_table(tmp_path / "haert.csv")
    with pytest.raises(OddsmithError, match=r"no such file. Did you mean 'heart.csv'"):
        read(table, "x")


def test_an_opened_table_can_be_pickled(table_of, read):
    table = table_of("x\n1\n")
    assert read(table, "x") == read(pickle.loads(pickle.dumps(table)), "x")


@pytest.mark.parametrize(
    "options",
    [{"sep": ";;"}, {"decimal": ";"}, {"header": 0}, {"skip_rows": [-1]}, {"encoding": "rot13"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OddsmithError, match=next(iter(options))):
        open_table("data.csv", **options)


@pytest.mark.parametrize("caption", ["Subtotal", "{} Total", "Sum of {}:"])
def test_subtotals_are_refused_and_all_listed(caption, table_of, read):
    north, south = caption.format("north"), caption.format("south")
    text = (
        f"site;year;x;y\nnorth;2020;1,5;1\nnorth;2020;2,25;0\n{north};2020;3,75;1\n\n"
        f"south;2021;4;1\nsouth;2021;;1\nsouth;2021;2;1\n{south};2021;6;3\nGrand total;;9,75;4\n"
    )
    table = table_of(text)
    with pytest.raises(OddsmithError, match=r"Line 4 .* totals.*--skip-rows 4,9,10`"):
        read(table, "y")
    assert len(read(table_of(text, skip_rows=[4, 9, 10]), "x")["x"]) == 5


@pytest.mark.parametrize(
    "rows",
    [
        "none,61,1 none,55,0 subtotal,70,1 none,48,0 total,66,1 none,59,1",
        "none,,1 none,,0 subtotal,,1 none,,1 total,,1 none,,1",
        "a,10,1 b,20,2 c,30,3 a,10,1 b,20,2 c,30,3",
        "none,1, none,2, total,3, none,2, total,1, none,3,",
    ],
)
def test_a_caption_or_a_sum_alone_is_no_subtotal(rows, table_of, read):
    assert len(read(table_of("\n".join(["surgery,x,y", *rows.split() * 2])), "x", "y")["x"]) == 12


def test_all_the_rows_of_a_summary_are_listed(table_of, read):
    table = table_of("id,x\na,1\nb,2\nc,6\nTotal,9\nMean,3\n")
    with pytest.raises(OddsmithError, match="--skip-rows 5,6`"):
        read(table, "x")


@pytest.mark.parametrize("place", [0, 700, 1500])
@pytest.mark.parametrize(
    ("caption", "summary"), [("All regions, total", "sum"), ("", "sum"), ("Average", "mean")]
)
def test_a_summary_is_known_wherever_it_stands(
    place, caption, summary, table_of, read, small_chunks
):
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(1500, 2)).round(2))
    lines = [f"{x},{y},r{at}" for at, (x, y) in frame.iterrows()]
    lines.insert(place, '{:.2f},{:.2f},"{}"'.format(*frame.agg(summary), caption))
    with pytest.raises(OddsmithError, match=f"--skip-rows {place + 2}`"):
        read(table_of("\n".join(["x,y,region", *lines])), "x", "y")


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_with_telling_words_have_no_totals(seed, table_of, read):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(15, 80))
    frame = pd.DataFrame(
        {
            "kind": rng.choice(["total", "partial", "average", "none"], n_rows),
            "count": rng.poisson(1.5, n_rows),
            "sign": rng.choice([-1, 1], n_rows),
            "size": rng.normal(5, 2, n_rows).round(1),
        }
    )
    assert len(read(table_of(frame.to_csv(index=False)))["size"]) == n_rows
