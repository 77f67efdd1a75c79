import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.cli.main import main

NUMBERS = ["mean", "sd", "q1", "median", "q3"]


def of(table, name):
    return table.figures[table.figures["variable"] == name]


def test_figures_equal_those_of_pandas(heart):
    table = om.describe(heart, by="disease")
    groups = [heart, *(rows for _, rows in heart.groupby("disease"))]

    wanted = [rows["age"].describe()[["mean", "std", "25%", "50%", "75%"]] for rows in groups]
    assert_allclose(of(table, "age")[NUMBERS], wanted)
    shares = [rows["thallium"].value_counts(normalize=True).sort_index() for rows in groups]
    assert_allclose(of(table, "thallium")["share"], np.ravel(shares, order="F"))
    assert list(of(table, "vessels")["level"][::3]) == [0, 1, 2, 3]
    assert list(of(table, "vessels")["missing"][:3]) == [4, 3, 1]
    assert list(table.columns[1:]) == ["Overall (n = 303)", "no (n = 164)", "yes (n = 139)", "SMD"]
    assert ["  male", "206 (68.0%)", "92 (56.1%)", "114 (82.0%)", ""] in table.cells()
    assert ["  Mean (SD)", "54.4 (9.0)", "52.6 (9.5)", "56.6 (7.9)", ""] in table.cells()


def test_standardised_differences_follow_their_definitions(heart):
    table, (a, b) = om.describe(heart, by="disease"), (r for _, r in heart.groupby("disease"))
    gap = abs(a["age"].mean() - b["age"].mean()) / np.sqrt((a["age"].var() + b["age"].var()) / 2)
    assert_allclose(of(table, "age")["smd"], gap)
    for name in "sex", "chest_pain":
        x, y = (pd.get_dummies(rows[name], drop_first=True, dtype=float) for rows in (a, b))
        d, cov = x.mean() - y.mean(), (x.cov(ddof=0) + y.cov(ddof=0)) / 2
        assert_allclose(of(table, name)["smd"], np.sqrt(d @ np.linalg.solve(cov, d)))

    def smd(rows):
        return om.describe(rows, by="st_slope", columns="age").figures["smd"][0]

    pairs = [smd(heart[heart["st_slope"] != level]) for level in heart["st_slope"].unique()]
    assert_allclose(smd(heart), np.mean(pairs))
    copied = om.describe(heart.assign(copy=heart["disease"]), by="disease", columns="copy")
    assert copied["SMD"][0] == "∞"


@pytest.mark.parametrize(
    ("by", "name", "summary", "p"),
    [  # R: wilcox.test, kruskal.test, t.test, oneway.test, chisq.test(correct=FALSE), fisher.test
        ("disease", "age", "both", 3.91727271e-05),
        ("st_slope", "age", "median", 0.00470815338),
        ("disease", "age", "mean", 7.06143908e-05),
        ("st_slope", "age", "mean", 0.00812931212),
        ("disease", "sex", "both", 1.4463239e-06),
        ("sex", "old", "both", 0.0139492441),
        ("sex", "rest_ecg", "both", 0.173304199),
    ],
)
def test_p_values_equal_those_of_r(heart, by, name, summary, p):
    rows = heart.assign(old=heart["age"] > 70)
    table = om.describe(rows, by=by, columns=name, summary=summary, tests=True)
    # Fisher's test of a larger table is simulated.
    assert_allclose(table.figures["p"][0], p, rtol=0.25 if name == "rest_ecg" else 1e-6)
    assert table.figures["test"][0] in table.notes[0]


def test_frequency_weights_repeat_rows_and_sampling_weights_have_no_scale(heart):
    rows = heart.assign(w=np.arange(len(heart)) % 4)
    repeated = heart.loc[heart.index.repeat(rows["w"])]
    weighted, plain = om.describe(rows, "sex", weights="w"), om.describe(repeated, "sex")
    pd.testing.assert_frame_equal(weighted.figures, plain.figures)

    survey = om.describe(rows.assign(w=rows["w"] * 0.37), weights="w", weight_kind="sampling")
    assert survey.columns[1] == f"Overall (n = {(rows['w'] > 0).sum()})"
    quartiles = np.quantile(repeated["age"], [0.25, 0.5, 0.75], method="inverted_cdf")
    assert_allclose(of(survey, "age")[NUMBERS[2:]], [quartiles])
    assert_allclose(of(survey, "age")["mean"], repeated["age"].mean())


def test_what_is_left_out_is_named(heart, tmp_path):
    n = len(heart)
    rows = heart.assign(
        patient_id=np.arange(n),
        name=[f"person {at}" for at in range(n)],
        seen=pd.date_range("2020-01-01", periods=n),
        blank=np.nan,
    )
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data in rows, tmp_path / "rows.csv":
        table = om.describe(data, by="thallium")
        assert set(table.figures["variable"]) == set(heart.columns) - {"thallium"}
        for said in "'patient_id'", "'name'", "'seen'", "'blank'", "2 rows for missing values":
            assert said in " ".join(table.notes)


def test_types_order_and_labels(heart, tmp_path):
    labels = {"age": "Age at entry", "vessels": "Vessels"}
    pyreadstat.write_sav(heart[["age", "vessels", "sex"]], tmp_path / "a.sav", column_labels=labels)
    table = om.describe(tmp_path / "a.sav", labels={"Vessels": "Seen"}, numeric="vessels")
    assert [row for row in table["Characteristic"] if row[0] != " "] == [
        "Age at entry",
        "Seen",
        "sex",
    ]
    assert of(table, "vessels")["mean"].item() == pytest.approx(heart["vessels"].mean())

    order = ["upsloping", "unused", "flat", "downsloping"]
    rows = heart.assign(st_slope=pd.Categorical(heart["st_slope"], order))
    table = om.describe(rows, columns=["st_slope", "age"], categorical="age")
    assert list(table.figures["level"][:4]) == ["upsloping", "flat", "downsloping", 29]
    bands = ["0-39", "40-79", "120+"]
    assert list(om.describe({"x": bands[::-1] * 9}).figures["level"]) == bands


def test_a_group_with_no_values_has_blank_cells():
    rows = {"g": [*"aaab"], "x": [1.5, 2.5, 4, None], "k": ["u", "v", "u", None], "c": [0.1] * 4}
    table = om.describe(rows, by="g", tests=True)
    assert "nan" not in repr(table)
    assert ["  Missing", "1", "0", "1", "", ""] in table.cells()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "diseas"}, "Did you mean 'disease'"),
        ({"by": "age"}, "2 to 12 groups"),
        ({"by": ["sex", "disease"]}, "one column"),
        ({"labels": {"agee": "Age"}}, "Did you mean 'age'"),
        ({"tests": True}, "needs by"),
        ({"weights": "st_depression"}, "sampling"),
        ({"numeric": "sex"}, "holds the labels"),
        ({"summary": "mode"}, "one of"),
    ],
)
def test_bad_options_are_refused(heart, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.describe(heart, **options)


def test_slips_in_a_frame_are_not_counted_as_labels(heart):
    with pytest.raises(om.OddsmithError, match="but also 'n/d'"):
        om.describe(heart.assign(age=heart["age"].astype(str).replace("63", "n/d")))
    with pytest.raises(om.OddsmithError, match="look like one label"):
        om.describe(heart.assign(sex=heart["sex"].mask(heart["age"] == 63, "Male")))


def test_the_command_prints_exports_and_spares_its_input(heart, tmp_path):
    heart.to_csv(path := tmp_path / "heart.csv", index=False)

    def run(*flags):
        return CliRunner().invoke(main, ["describe", str(path), "--by", "disease", *flags])

    table = om.describe(path, "disease", labels={"age": "Age = years"})
    assert run("--label", "age=Age = years", "--export", tmp_path / "a.md").stdout == f"{table}\n"
    assert (tmp_path / "a.md").read_text("utf-8") == om.format_table(table)
    assert json.loads(run("--json").stdout)["table"][0]["mean"] == table.figures["mean"][0]
    assert run("--export", path).exit_code == 1
    with pytest.raises(om.OddsmithError):
        om.export(table, path)
    pd.testing.assert_frame_equal(pd.read_csv(path), heart)
