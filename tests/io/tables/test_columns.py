import math

import numpy as np
import pyarrow as pa
import pytest

from oddsmith.errors import OddsmithError, OddsmithWarning


@pytest.fixture
def column_of(table_of):
    """Read cells as the column `x` of a file, beside a column of ones."""

    def read(cells, sep=",", labels=(), levels=None, **options):
        lines = [f"x{sep}one", *(f'"{cell}"{sep}1' for cell in cells)]
        table = table_of("\n".join(lines), **options)
        return table.read(["x"], labels=labels, levels=levels)["x"].to_pylist()

    return read


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "N/A", "?", ".", "#N/A", "#DIV/0!", "NaN", " - "])
@pytest.mark.parametrize("sep", ",;")
def test_gaps_among_numbers(gap, sep, column_of):
    assert column_of(["1.5", gap, "2"], sep) == [1.5, None, 2]


@pytest.mark.parametrize(
    ("cells", "sep", "numbers"),
    [
        (["1e3", "+2", ".5", "-inf", "Infinity"], ",", [1000, 2, 0.5, -math.inf, math.inf]),
        (["1e3", "+2", ".5", "-inf", "Infinity"], ";", [1000, 2, 0.5, -math.inf, math.inf]),
        (["1,234", "950", "12,34,567"], ",", [1234, 950, 1234567]),
        (["1.234", "2"], "\t", [1.234, 2]),
        (["1.234", "0.354"], ";", [1.234, 0.354]),
        (["1.234", "1.234,5", "1 000,25"], ";", [1234, 1234.5, 1000.25]),
        (["1,234", "2,5", "1,5E+03"], ";", [1.234, 2.5, 1500]),
        (["−1.5", "(2.5)", "3-", "\uff14"], ",", [-1.5, -2.5, -3, 4]),
        (["$1,200.50", "-$3", "0"], ",", [1200.5, -3, 0]),
        (["12,5 €", "3 €"], ";", [12.5, 3]),
        (["12.3%", "-7 %"], ",", [0.123, -0.07]),
        (["9007199254740993"], ",", [9007199254740992.0]),
    ],
)
def test_number_notations(cells, sep, numbers, column_of):
    assert column_of(cells, sep) == numbers


@pytest.mark.parametrize("sep", ",;")
def test_decimals_are_parsed_exactly(sep, column_of):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)).tolist()
    cells = [repr(number).replace(".", "," if sep == ";" else ".") for number in numbers]
    assert column_of(cells, sep) == numbers


@pytest.mark.parametrize(
    ("cells", "sep", "message"),
    [
        (["0", "1", "abc", "3"], ",", r"'x' holds numbers.*'abc' on line 4.*--missing abc.*C\(x\)"),
        (["a", "b", "3"], ",", r"'x' holds words.*'3' on line 4.*C\(x\)"),
        (["1", "<0.5", "2"], ",", "'<0.5' on line 3"),
        (["950", "1.234"], ";", r"'1.234' on line 3, which is ambiguous.*--decimal ,"),
        (["950", "1,234"], "\t", r"'1,234' on line 3, which is ambiguous"),
        (["1.5", "2,5"], ";", "'1.5' on line 2.*'2,5' on line 3"),
        (["5%", "7"], ",", "percentage '5%' on line 2"),
        (["male", "Male", "male"], ",", r"'Male' on line 3 and 'male' on line 2.*--merge-labels"),
        (["male", "male."], ",", "one label"),
        ([f"{n} mg" for n in range(20)], ",", "units.*'0 mg' on line 2"),
        *(
            ([date], ",", r"dates or times.*line 2.*C\(x\)")
            for date in (
                *("2024-03-01", "01/02/2024", "1.2.24", "3 March 2024", "Mar 3, 2024", "Mar-24"),
                *("2024-03", "2024-03-01T10:00:00Z", "3/1/2024 9:30 PM", "10:30"),
            )
        ),
    ],
)
def test_ambiguous_columns_are_refused(cells, sep, message, column_of):
    with pytest.raises(OddsmithError, match=message):
        column_of(cells, sep)


def test_options_settle_them(column_of):
    assert column_of(["950", "1.234"], ";", decimal=",") == [950, 1234]
    assert column_of(["950", "1.234"], ";", decimal=".") == [950, 1.234]
    assert column_of(["1", "abc", "-99.0"], missing=["abc", -99]) == [1, None, None]
    assert column_of(["a", "9", "b"], missing=9) == ["a", None, "b"]
    assert column_of(["Male", "male", "male.", "male"], merge_labels=True) == ["male"] * 4
    with pytest.raises(OddsmithError, match="decimal=',' was given"):
        column_of(["1.5"], decimal=",")


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["10-20", "20-30"],
        ["5 mg", "10 mg"],
        ["May", "March"],
        ["sup", "inf"],
        ["None", "mild", "-", "missing"],
        ["NA", "EU", "APAC"],
    ],
)
def test_ordinary_labels_stay(cells, column_of):
    assert column_of(cells) == cells


@pytest.mark.parametrize(
    "cells",
    [["1", "2", "3+"], ["AA", "Aa", "aa"], ["2024-03-01"], ["1" * 18 + "1", "1" * 18 + "2"]],
)
def test_declared_labels_are_trusted(cells, column_of):
    assert column_of(cells, labels=["x"]) == cells


def test_declared_labels_that_are_all_numbers_stay_numbers(column_of):
    assert column_of(["1", "2.0", "NA"], labels=["x"]) == [1, 2, None]


def test_truth_values(column_of):
    assert column_of(["TRUE", "false", "True", "NA", ""]) == [True, False, True, None, None]


def test_na_among_labels_is_never_settled_silently(column_of, table_of):
    with pytest.warns(OddsmithWarning, match="'NA' on line 2.*kept as a label.*--missing NA"):
        assert column_of(["NA", "Europe"]) == ["NA", "Europe"]
    with pytest.warns(OddsmithWarning, match="read as missing"):
        assert column_of(["NA", "yes", "no"]) == [None, "yes", "no"]
    as_r_writes = "g,x\nfixed,1\nNA,2\nnormal,NA\nfixed,3\n"
    with pytest.warns(OddsmithWarning, match="'NA' on line 3.*read as missing"):
        assert table_of(as_r_writes).read(["g"])["g"].null_count == 1
    assert table_of(as_r_writes, missing="").read(["g"])["g"].null_count == 0
    assert column_of(["NA", "Europe", "?"], missing="NA") == [None, "Europe", None]


def test_a_models_levels_decide_spelling_and_gaps(column_of):
    levels = {"x": ["non anginal", "01", "AA", "Aa"]}
    cells = ["Non  Anginal.", "01", "NA", "Aa", "aa", "new"]
    assert column_of(cells, levels=levels) == ["non anginal", "01", None, "Aa", "aa", "new"]
    assert column_of(["NA", ""], levels={"x": ["NA", "EU"]}) == ["NA", None]
    assert column_of(["01"], levels=levels) == ["01"]


LATE_CHANGES = [
    ("1", "2.5", ",", ()),
    ("", "a", ",", ()),
    ("NA", "EU", ",", ()),
    ("", "TRUE", ",", ()),
    ("1.234", "2,5", ";", ()),
    ("1", "2,5", ",", ()),
    ("1", "a", ",", ("x",)),
]


@pytest.mark.parametrize(("usual", "odd", "sep", "labels"), LATE_CHANGES)
def test_a_late_change_of_type_is_read_like_an_early_one(
    usual, odd, sep, labels, column_of, table_of, small_chunks
):
    first, rest = column_of([odd, usual], sep, labels)
    table = table_of(f"x{sep}one\n" + f"{usual}{sep}1\n" * 3000 + f'"{odd}"{sep}1\n')
    batches = list(table.batches(["x"], labels=labels))
    assert len(batches) > 3
    assert pa.concat_tables(batches)["x"].to_pylist() == [rest] * 3000 + [first]
    assert table.read(["x"], labels=labels)["x"].to_pylist() == [rest] * 3000 + [first]


@pytest.mark.parametrize(("usual", "odd"), [("1", "abc"), ("abc", "1"), ("male", "Male")])
def test_a_late_fault_is_refused_with_its_line(usual, odd, table_of, small_chunks):
    table = table_of("x,one\n" + f"{usual},1\n" * 3000 + f"{odd},1\n")
    for read in (table.read, lambda columns: list(table.batches(columns))):
        with pytest.raises(OddsmithError, match=f"'{odd}' on line 3002"):
            read(["x"])


def test_a_decimal_after_150_000_integers_is_not_rounded(table_of):
    table = table_of("x,note\n" + f"1,{'n' * 40}\n" * 150_000 + "2.5,n\n")
    assert table.read(["x"])["x"][-1].as_py() == 2.5
