import datetime
import io
import re
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import oddsmith as om
import oddsmith.io.tables.delimited
from oddsmith.cli.main import main

HEART = Path(__file__).parents[2] / "examples" / "heart.csv"


@pytest.fixture(scope="module")
def fit():
    return om.logistic("disease ~ age + sex + chest_pain + st_depression + C(vessels)", HEART)


@pytest.fixture
def run(fit, tmp_path, monkeypatch):
    """Run `oddsmith predict` in a folder that holds model.json."""
    monkeypatch.chdir(tmp_path)
    fit.save("model.json")

    def invoke(*arguments, text=None, ok=True):
        result = CliRunner().invoke(main, ["predict", *map(str, arguments)], input=text)
        assert (result.exit_code == 0) == ok, result.stderr
        assert result.exception is None or isinstance(result.exception, SystemExit)
        return result

    return invoke


def table(result, **options):
    return pd.read_csv(io.StringIO(result.stdout), **options)


def rows(*lines):
    return "\n".join(["age,sex,chest_pain,st_depression,vessels", *lines])


def test_each_row_comes_back_as_it_was_with_the_fits_predictions(run, fit):
    result = run("model.json", HEART)
    given, scored = HEART.read_text().splitlines(), result.stdout.splitlines()
    assert scored[0] == given[0] + ",predicted,p_no,p_yes"
    assert all(new.startswith(old + ",") for old, new in zip(given, scored, strict=True))
    np.testing.assert_allclose(table(result)[["p_no", "p_yes"]], fit.predict_proba(HEART), 1e-13)
    assert table(result)["predicted"].fillna("").tolist() == fit.predict(HEART).fillna("").tolist()
    assert "missing or unknown values: 4." in result.stderr
    assert "Outside the training range: 0." in result.stderr


def test_streaming_changes_neither_rows_nor_counts(run, monkeypatch):
    text = rows(*(f"{20 + i % 70},male,typical,{i % 9},0" for i in range(1000)))
    whole = run("model.json", "-", text=text)
    monkeypatch.setattr(oddsmith.io.tables.delimited, "BLOCK_BYTES", 2048)
    streamed = run("model.json", "-", text=text)
    pd.testing.assert_frame_equal(table(streamed), table(whole), rtol=1e-14)
    new = table(whole)
    outside = ((new.age < 25) | (new.age > 80) | (new.st_depression > 7)).sum()
    assert f"range: {outside}, in 'age', 'st_depression'" in streamed.stderr
    late = run("model.json", "-", text=text + "\n50,other,typical,1,0", ok=False)
    assert "'other' in data row 1,001" in late.stderr


def test_names_and_labels_may_be_spelled_otherwise(run):
    clean = table(run("model.json", "-", text=rows("60,male,typical,1.5,1")))
    text = "Id;VESSELS; Sex ;Chest_Pain;ST_depression;Age\n\n007;1,0; MALE ;Typical.;1,5;60\n;;;;;"
    result = run("model.json", "-", text=text)
    assert result.stdout.splitlines()[1].startswith("007;1,0; MALE ;Typical.;1,5;60;")
    assert table(result, sep=";", decimal=",")["p_yes"].tolist() == clean["p_yes"].tolist()


@pytest.mark.parametrize("line", [",male,typical,1,0", "60,,typical,1,0", "60,NA,typical,1,?"])
def test_missing_in_missing_out_even_if_a_whole_column_is_empty(run, line):
    assert run("model.json", "-", text=rows(line)).stdout.splitlines()[1:] == [line + ",,,"]


def test_an_unknown_label_is_an_error_or_on_request_a_gap(run):
    text = rows("60,male,typical,1,0", "60,male,sharp,1,0")
    assert re.search("'chest_pain' has 'sharp'", run("model.json", "-", text=text, ok=False).stderr)
    lenient = table(run("model.json", "-", "--unseen", "nan", text=text))
    assert lenient["p_yes"].isna().tolist() == [False, True]


def test_intervals_surround_the_prediction_and_follow_the_level(run):
    wide = table(run("model.json", HEART, "--interval", "confidence")).dropna()
    narrow = table(run("model.json", HEART, "--level", 0.5)).dropna()
    nested = [wide.p_yes_low, narrow.p_yes_low, wide.p_yes, narrow.p_yes_high, wide.p_yes_high]
    assert (np.diff(nested, axis=0) > 0).all()
    np.testing.assert_allclose(wide.p_no_low, 1 - wide.p_yes_high)


def test_a_linear_prediction_interval_is_statsmodels(run):
    import statsmodels.formula.api as smf

    om.linear("cholesterol ~ age", HEART).save("linear.json")
    scored = table(run("linear.json", HEART, "--interval", "prediction"))
    expected = smf.ols("cholesterol ~ age", scored).fit().get_prediction().conf_int(obs=True)
    np.testing.assert_allclose(scored[["predicted_low", "predicted_high"]], expected)


def test_the_threshold_moves_the_class(run):
    scored = table(run("model.json", HEART, "--threshold", 0.2)).dropna()
    assert ((scored["p_yes"] > 0.2) == (scored["predicted"] == "yes")).all()


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.xlsx", lambda path: pd.read_excel(path, engine="openpyxl")),
        ("out.parquet", pd.read_parquet),
    ],
)
def test_workbook_in_and_any_format_out(run, name, read):
    pd.read_csv(HEART).to_excel("in.xlsx", index=False)
    assert run("model.json", "in.xlsx", "-o", name).stdout == ""
    expected = table(run("model.json", HEART))
    pd.testing.assert_frame_equal(read(name).replace("", np.nan), expected, check_dtype=False)


def test_the_models_numbers_are_numbers_in_a_typed_output(run):
    run("model.json", HEART, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["age"].tolist() == pd.read_csv(HEART)["age"].tolist()


def test_scoring_a_scored_file_keeps_the_old_columns(run):
    run("model.json", HEART, "-o", "once.csv")
    twice = table(run("model.json", "once.csv"))
    assert list(twice)[-4:] == ["p_yes", "predicted_2", "p_no_2", "p_yes_2"]


@pytest.mark.parametrize(
    ("fit_model", "formula", "added"),
    [
        (om.linear, "cholesterol ~ poly(age, 2)", ["predicted"]),
        (om.linear, "cholesterol ~ 1", ["predicted"]),
        (om.logistic, "I(age > 50) ~ sex", ["predicted", "p_False", "p_True"]),
        (om.logistic, "vessels ~ age", ["predicted", "p_0", "p_1", "p_2", "p_3"]),
    ],
)
def test_other_kinds_of_model(run, fit_model, formula, added):
    other = fit_model(formula, HEART)
    other.save("other.json")
    scored = table(run("other.json", HEART))
    assert list(scored)[14:] == added
    np.testing.assert_allclose(scored["predicted"], other.predict(HEART).astype(float), 1e-14)


def test_separation_is_reported_once_with_its_total(run, monkeypatch):
    with pytest.warns(om.SeparationWarning):
        om.logistic("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}).save("separated.json")
    monkeypatch.setattr(oddsmith.io.tables.delimited, "BLOCK_BYTES", 512)
    warned = run("separated.json", "-", text="x\n" + "4\n" * 1000).stderr
    assert re.findall(r"Warning: (\S+) of the rows", warned) == ["1,000"]


def test_text_cannot_become_a_formula(run):
    text = "note,age,sex,chest_pain,st_depression,vessels\n=1+1,60,male,typical,-1,0"
    assert run("model.json", "-", text=text).stdout.splitlines()[1].startswith("'=1+1,60,")


def test_inputs_are_never_overwritten_and_a_failure_keeps_the_old_output(run):
    Path("new.csv").write_text(rows("60,male,sharp,1,0"))
    for output in ("./new.csv", "model.json"):
        assert "overwrite" in run("model.json", "new.csv", "-o", output, ok=False).stderr
    Path("out.csv").write_text("old")
    run("model.json", "new.csv", "-o", "out.csv", ok=False)
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ((HEART, "model.json"), None, "not an oddsmith model"),
        (("absent.json", HEART), None, "Cannot load absent.json"),
        (("model.json", "-"), "age,sex\n60,male", "no column 'chest_pain'"),
        (("model.json", "-"), rows(), "no rows"),
        (("model.json", "-"), rows("old,male,typical,1,0"), "'age' held numbers"),
        (("model.json", HEART, HEART), None, "one table"),
        (("model.json", HEART, "-o", "out.pdf"), None, "Cannot tell a format"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, text, message):
    assert message in run(*arguments, text=text, ok=False).stderr


PASSED_THROUGH = {
    "key": (pa.array([1234567890123456781]), "1234567890123456781"),
    "born": (pa.array([datetime.date(1850, 5, 1)]), "1850-05-01"),
    "wait": (pa.array([datetime.timedelta(days=2, seconds=5)]), "2 days, 0:00:05"),
    "uuid": (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7))),
    "money": (pa.array([Decimal("12345678901234567.89")]), "12345678901234567.89"),
    "code": (pa.array(["12"]), "12"),
}


def test_other_columns_come_out_unchanged(run):
    om.linear("cholesterol ~ age", HEART).save("linear.json")
    given = pa.table({name: cells for name, (cells, _) in PASSED_THROUGH.items()} | {"age": [50]})
    pq.write_table(given, "in.parquet")
    for name in ("out.parquet", "out.csv", "out.xlsx"):
        run("linear.json", "in.parquet", "-o", name)
    texts = [text for _, text in PASSED_THROUGH.values()]
    assert pq.read_table("out.parquet").drop_columns("predicted") == given
    assert pd.read_csv("out.csv", dtype=str).iloc[0, :-2].tolist() == texts
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]][:-2] == texts


def test_a_polars_categorical_and_a_stored_index_are_passed_on(run):
    pl.read_csv(HEART).cast({"sex": pl.Categorical}).write_ipc("in.arrow")
    assert table(run("model.json", "in.arrow"))["sex"].equals(pd.read_csv(HEART)["sex"])
    pd.read_csv(HEART).set_axis(pd.Index(range(303)[::-1], name="visit") ** 2).to_parquet("in.pq")
    assert table(run("model.json", "in.pq"))["visit"][0] == 302**2


def test_text_is_passed_on_as_written_and_its_encoding_is_named(run):
    text = '"note","age","sex","chest_pain","st_depression","vessels"\n'
    text += '"é\r\nb",60,"male","typical",1.50,0\nNA,NA,"male","typical",1,0\n'
    result = run("model.json", "-", text=text.encode("cp1252"))
    assert '"é\r\nb",60,male,typical,1.50,0,'.encode() in result.stdout_bytes
    assert result.stdout.endswith("NA,NA,male,typical,1,0,,,\n")
    assert re.search("read as cp125.*--encoding", result.stderr)


@pytest.mark.parametrize("odd", ["plain", "=1+1", "a;b", '"two\nlines"'])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_lines_passed_on_whole_equal_those_written_cell_by_cell(run, monkeypatch, odd, end):
    monkeypatch.setattr(oddsmith.io.tables.delimited, "BLOCK_BYTES", 1024)
    lines = [
        f"{40 + k % 9},male,typical,{k % 7}.50,0,{odd if k == 500 else 'a'}" for k in range(600)
    ]
    lines[450] = ",,,,,"
    text = end.join([rows() + ",note", *lines, ""])
    whole = run("model.json", "-", text=text.encode())
    run("model.json", "-", "-o", "cells.tsv", text=text.encode())
    assert len(table(whole)) == 599
    assert table(whole, dtype=str).equals(pd.read_csv("cells.tsv", sep="\t", dtype=str))
    assert not re.search(",=|,a;", whole.stdout)


def test_explain_adds_each_variables_contribution(run, fit):
    scored = table(run("model.json", HEART, "--explain"))
    np.testing.assert_allclose(scored["from_age"], fit.explain(HEART)["age"])


@pytest.mark.parametrize(
    ("flags", "kept"),
    [(["Sex,age"], ["sex", "age"]), (["sex", "--keep", "age"], ["sex", "age"]), (["none"], [])],
)
def test_keep_chooses_the_columns_that_pass_through(run, flags, kept):
    whole = table(run("model.json", HEART))
    expected = whole[[*kept, *whole.columns[-3:]]]
    pd.testing.assert_frame_equal(table(run("model.json", HEART, "--keep", *flags)), expected)
    run("model.json", HEART, "--keep", *flags, "-o", "out.parquet")
    assert list(pd.read_parquet("out.parquet")) == list(expected)


def test_keep_names_a_column_that_is_not_there(run):
    assert "Did you mean 'age'" in run("model.json", HEART, "--keep", "agee", ok=False).stderr
