import math
import re

import numpy as np
import pytest

from oddsmith.errors import OddsmithError


@pytest.fixture
def column_of(table_of, read):
    """Read cells as the column `x` of a file, beside a column of ones."""

    def values(cells, sep=",", labels=(), levels=None, **options):
        lines = [f"x{sep}one", *(f'"{cell}"{sep}1' for cell in cells)]
        table = table_of("\n".join(lines), **options)
        return read(table, "x", labels=labels, levels=levels or {})["x"]

    return values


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
        (["−1.5", "(2.5)", "\uff14"], ",", [-1.5, -2.5, 4]),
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
        (["5%", "7"], ",", "'5%' on line 2 and '7' on line 3, which are not on one scale"),
        (["$5", "¥700"], ",", "not on one scale"),
        (["1", "1-", "2"], ",", "'1-' on line 3"),
        (["950", "1.234"], "\t", "ambiguous"),
        (["2.500 €", "1.234 €"], "\t", "ambiguous"),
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
        ["Nan", "Phrae", "Na"],
    ],
)
def test_ordinary_labels_stay(cells, column_of):
    assert column_of(cells) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3+"],
        ["AA", "Aa", "aa"],
        ["2024-03-01"],
        ["1" * 28 + "1", "1" * 28 + "2"],
        ["$5", "¥5"],
    ],
)
def test_declared_labels_are_trusted(cells, column_of):
    assert column_of(cells, labels=["x"]) == cells


def test_declared_labels_that_are_all_numbers_stay_numbers(column_of):
    assert column_of(["1", "2.0", "NA"], labels=["x"]) == [1, 2, None]


def test_truth_values(column_of):
    assert column_of(["TRUE", "false", "True", "NA", ""]) == [True, False, True, None, None]


@pytest.mark.parametrize(
    ("text", "values", "note"),
    [
        (
            "g,x\nNA,1\nEurope,2\n",
            ["NA", "Europe"],
            "'NA' on line 2.*kept as a label.*--missing NA",
        ),
        ("g,x\nNA,1\nyes,2\nno,3\n", [None, "yes", "no"], "read as missing"),
        ("g,x\nfixed,1\nNA,2\nnormal,NA\n", ["fixed", None, "normal"], "line 3.*read as missing"),
        *(
            (f'"g","x"\n"CA",1\n{gap},2\n"{gap}",{gap}\n{rest}', ["CA", None, gap, "NY"], "")
            for gap in ("NA", "N/A", "NULL")
            for rest in ('"NY",3\n', '"NY",3,\n')  # the second takes the slower parser
        ),
    ],
)
def test_na_among_labels_is_settled_by_quotes_or_with_a_note(text, values, note, table_of, read):
    found = read(table_of(text), "g")
    assert found["g"] == values
    assert re.search(note, found.notes) if note else not found.notes


def test_na_beside_codes_is_ambiguous_if_the_file_uses_it_for_gaps(table_of, read, small_chunks):
    for filler in ("", "EU,1\n" * 3000):
        text = f"g,x\nEU,1\nNA,2\n{filler}EU,NA\n"
        with pytest.raises(OddsmithError, match=r"'NA' on line 3.*ambiguous.*missing="):
            read(table_of(text))
    assert read(table_of(text, missing=""))["g"][:2] == ["EU", "NA"]
    assert read(table_of(text, missing="NA"))["g"][:2] == ["EU", None]


@pytest.mark.parametrize("use", ["labels", "classes"])
def test_spellings_of_one_number_stay_apart_among_labels(use, table_of, read, small_chunks):
    text = "g,x\n" + "250.1,1\n038,1\n7,1\n" * 1000 + "250.10,1\n38,1\n"
    found = read(table_of(text), "g", **{use: ["g"]})
    assert set(found["g"]) == {"250.1", "250.10", "038", "38", "7"}
    assert "kept apart" in found.notes
    assert set(read(table_of(text), "g")["g"]) == {250.1, 38, 7}
    assert set(read(table_of(text, merge_labels=True), "g", **{use: ["g"]})["g"]) == {250.1, 38, 7}


def test_long_keys_are_exact(column_of):
    keys = [2**60, 2**60 + 1, 5]
    assert column_of([*keys, ""], labels=["x"]) == [*keys, None]


def test_thousands_are_not_read_as_decimals_before_a_late_decimal_comma(
    table_of, read, small_chunks
):
    with pytest.raises(OddsmithError, match=r"'1.234' on line 2, which is ambiguous"):
        read(table_of("x;one\n" + "1.234;1\n" * 3000 + "2,5;1\n"))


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
    ("1", "2,5", ",", ()),
    ("1", "a", ",", ("x",)),
]


@pytest.mark.parametrize(("usual", "odd", "sep", "labels"), LATE_CHANGES)
def test_a_late_change_of_type_is_read_like_an_early_one(
    usual, odd, sep, labels, column_of, table_of, small_chunks, read
):
    first, rest = column_of([odd, usual], sep, labels)
    table = table_of(f"x{sep}one\n" + f"{usual}{sep}1\n" * 3000 + f'"{odd}"{sep}1\n')
    assert read(table, "x", labels=labels)["x"] == [rest] * 3000 + [first]


@pytest.mark.parametrize(("usual", "odd"), [("1", "abc"), ("abc", "1"), ("male", "Male")])
def test_a_late_fault_is_refused_with_its_line(usual, odd, table_of, small_chunks, read):
    table = table_of("x,one\n" + f"{usual},1\n" * 3000 + f"{odd},1\n")
    with pytest.raises(OddsmithError, match=f"'{odd}' on line 3002"):
        read(table, "x")


def test_a_decimal_after_150_000_integers_is_not_rounded(table_of, read):
    table = table_of("x,note\n" + f"1,{'n' * 40}\n" * 150_000 + "2.5,n\n")
    assert read(table, "x")["x"][-1] == 2.5


@pytest.mark.parametrize("seed", range(25))
def test_the_size_of_blocks_changes_nothing(seed, table_of, read, monkeypatch):
    """Blocks after the first take the C route, unless an odd cell or line sends them elsewhere."""
    rng = np.random.default_rng(seed)
    sep, mark, end = [(",", ".", "\n"), (";", ",", "\r\n"), ("\t", ".", "\n")][seed % 3]
    labels = ["a", '"b c"', "é", '"d""e"', ""]
    rows = [
        [repr(rng.normal()).replace(".", mark), str(rng.choice(labels)), str(k % 50), "note"]
        for k in range(400)
    ]
    odd = ["", "NA", " 7 ", '"8"', "1e3", f"2{mark}5", "-0", "?", "1e400", "1" * 25, "+3"]
    for at in rng.integers(0, 400, 4):
        rows[at][rng.choice([0, 2])] = str(rng.choice(odd))
    rows[rng.integers(1, 399)] = [[""], [""] * 4, ["NA"] * 4, ["1", '"x\ny"', "2", ""]][seed % 4]
    text = end.join(sep.join(cells) for cells in [list("xgkn"), *rows]) + end * (seed % 2)
    whole = read(table_of(text), "x", "g", "k")
    monkeypatch.setattr("oddsmith.io.tables.delimited.BLOCK_BYTES", 700)
    monkeypatch.setattr("oddsmith.io.scan._MOST_THREADS", 1)
    assert read(table_of(text), "x", "g", "k") == whole
    assert len(whole["x"]) == 399 + (seed % 4 > 1)
