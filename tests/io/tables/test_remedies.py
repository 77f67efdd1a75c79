"""Each remedy that a reading message offers works when it is followed, alone and as written."""

import ast
import re
import shlex
import warnings

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

import oddsmith as om
from oddsmith.cli.main import main

ROWS = [(["a", "b", "c"][k % 3], k % 5, round(np.sin(k), 2)) for k in range(60)]


def text(change=None, head="g,x,y\n", tail="", encoding="utf-8"):
    """The clean table, with `change(row number, g, x)` giving the first two cells."""
    cells = ((*(change(k, g, x) if change else (g, x)), y) for k, (g, x, y) in enumerate(ROWS))
    lines = head + "".join(",".join(map(str, row)) + "\n" for row in cells) + tail
    return lambda path: path.write_bytes(lines.encode(encoding))


def twin_sheets(path):
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        for name in ("first visit", "second"):
            pd.DataFrame(ROWS, columns=list("gxy")).to_excel(book, sheet_name=name, index=False)


def partly_labelled(path):
    frame = pd.DataFrame(ROWS, columns=list("gxy"))
    pyreadstat.write_sav(frame, path, variable_value_labels={"x": {3: "don't know", 4: "refused"}})


SUM = f"Total,120,{sum(y for *_, y in ROWS):.2f}\n"
PROBLEMS = {
    "word among numbers": text(lambda k, g, x: (g, "it's lost" if k == 9 else x)),
    "two words among numbers": text(lambda k, g, x: (g, {9: "lost", 11: "<5"}.get(k, x))),
    "number among words": text(lambda k, g, x: (-9 if k == 9 else g, x)),
    "spellings": text(lambda k, g, x: (g.upper() if k == 9 else g, x)),
    "dates": text(lambda k, g, x: (f"2024-01-0{k % 3 + 1}", x)),
    "units": text(lambda k, g, x: (g, f"{k % 14} mg")),
    "currencies": text(lambda k, g, x: (g, "$¥"[k % 2] + str(x))),
    "decimal mark": lambda path: path.write_text(
        "g;x;y\n" + "".join(f"{g};{x + 1}.250;{round(100 * y)}\n" for g, x, y in ROWS)
    ),
    "NA beside codes": text(lambda k, g, x: (["EU", "NA", "US"][k % 3], "NA" if k == 9 else x)),
    "NA read as missing": text(lambda k, g, x: (["yes", "no", "NA"][k % 3], x)),
    "NA kept": text(lambda k, g, x: (["Asia", "Europe", "NA"][k % 3], x)),
    "legacy encoding": text(lambda k, g, x: (g + "é", x), encoding="cp1252"),
    "totals": text(tail=SUM),
    "long line": text(tail="a,1,2,3\n"),
    "truncated line": text(tail="a,1"),
    "second header": text(lambda k, g, x: (g, "uv"[x % 2]), head="g,x,y\nWhich?,How?,\n"),
    "no header": text(head=""),
    "twin sheets": twin_sheets,
    "some value labels": partly_labelled,
}


def messages(formula, table):
    try:
        with warnings.catch_warnings(action="ignore"):
            return " ".join(om.linear(formula, table).model.census.notes)
    except om.OddsmithError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_remedy_works(problem, tmp_path):
    PROBLEMS[problem](path := tmp_path / "table")
    formula = "V3 ~ V1 + V2" if problem == "no header" else "y ~ g + x"
    message = messages(formula, path)
    options = re.findall(r"`om\.open_table\(path, (\w+)=(.*?)\)` or `(.*?)`", message)
    factors = re.findall(r"write C\((\w+)\) in the formula", message)
    assert options or factors, message

    for option, value, flags in options:
        table = om.open_table(path, **{option: ast.literal_eval(value)})
        used = "`0.0` ~ a" if option == "header" else formula  # the first row, taken as names
        fit = om.linear(used, table)
        assert fit.n >= 36
        assert not fit.model.census.notes
        result = CliRunner().invoke(main, ["linear", str(path), used, *shlex.split(flags)])
        assert f"Used {fit.n:.0f} rows" in result.stdout, result.stderr
    for name in factors:
        assert om.linear(formula.replace(f" {name}", f" C({name})"), path, ridge=0.1).n >= 59
