import pickle

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.special import logit
from scipy.stats import chi2

import oddsmith as om
from oddsmith.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

CRUDE, ADJUSTED = ([name, f"{name}_low", f"{name}_high"] for name in ("crude", "adjusted"))


@pytest.fixture
def rows(heart):
    at = np.arange(len(heart))
    sure = (heart["disease"] == "yes") & (heart["age"] > 66)
    return heart.assign(y=(heart["disease"] == "yes") * 1, w=1 + at % 3, site=at % 25, sure=sure)


def figures(fit, **options):
    return fit.publication_table(**options).figures.set_index("row")


def test_figures_equal_statsmodels_on_the_rows_of_the_model(rows):
    found = figures(om.logistic("y ~ age + thallium + vessels", rows), level=0.9, per={"age": 10})
    used = rows.dropna()

    def peer(terms):
        return smf.logit(f"y ~ {terms}", used).fit(disp=0)

    full = peer("age + thallium + vessels")
    for row, term, variable, step in [
        ("age (per 10)", "age", "age", 10),
        ("normal", "thallium[T.normal]", "thallium", 1),
    ]:
        for columns, fit in (CRUDE, peer(variable)), (ADJUSTED, full):
            wanted = np.exp(step * np.array([fit.params[term], *fit.conf_int(0.1).loc[term]]))
            assert_allclose(found.loc[row, columns].astype(float), wanted, rtol=1e-6)
    assert_allclose(found.loc["vessels", "adjusted_p"], full.pvalues["vessels"], rtol=1e-5)
    gains = [peer("thallium").llf - peer("1").llf, full.llf - peer("age + vessels").llf]
    p = found.loc["thallium", ["crude_p", "adjusted_p"]].astype(float)
    assert_allclose(p, chi2.sf(2 * np.array(gains), 2), rtol=1e-5)
    counts = used.groupby("thallium")["y"].agg(["sum", "size"])
    assert_allclose(found.loc[counts.index, ["events", "n"]], counts)


def test_the_layout_is_a_papers(rows, tmp_path):
    labels = {"age": "Age, years", "disease": "Coronary disease"}
    pyreadstat.write_dta(
        rows[["disease", "age", "st_slope"]], tmp_path / "a.dta", column_labels=labels
    )
    fit = om.logistic("disease ~ age + C(st_slope, ref='flat')", tmp_path / "a.dta")
    table = fit.publication_table(labels={"st_slope": "Slope"})

    assert list(table["Characteristic"]) == [
        *("Age, years", "Slope"),
        *("  downsloping", "  flat", "  upsloping"),
    ]
    assert table.cells()[3][1:] == ["91/140", "Reference", "", "Reference", ""]
    assert "Coronary disease = yes" in table.notes[0] and "Wald" in table.notes[1]
    estimate, bounds = table["Adjusted OR (95% CI)"][0].strip(")").split(" (")
    assert estimate in fit.summary() and bounds in fit.summary()
    assert "Crude" not in repr(fit.publication_table(crude=False))
    with pytest.raises(om.OddsmithError, match="Did you mean 'st_slope'"):
        fit.publication_table(labels={"stslope": "Slope"})


def test_curves_and_interactions_are_shown_by_what_they_do(rows):
    fit = om.logistic("y ~ ns(age, 3) + sex * max_heart_rate", rows)
    found = figures(fit)

    def ratio(fit, name, start, end, **at):
        made = rows.iloc[[0, 0]].assign(**{name: [start, end]}, **at)
        return np.exp(np.diff(logit(fit.predict_proba(made)[1]))).item()

    assert_allclose(found.loc["54 vs 40", "adjusted"], ratio(fit, "age", 40, 54))
    alone = om.logistic("y ~ ns(age, 3)", rows)
    assert_allclose(found.loc["54 vs 40", "crude"], ratio(alone, "age", 40, 54))
    wanted = ratio(fit, "max_heart_rate", 100, 101, sex="male")
    assert_allclose(found.loc["per 1, at sex = male", "adjusted"], wanted)
    assert_allclose(found.loc["sex × max_heart_rate", "adjusted_p"], fit.table()["p"].iloc[-1])
    without = om.logistic("y ~ ns(age, 3) + max_heart_rate", rows)
    wanted = chi2.sf(2 * (fit.loglik - without.loglik), 2)
    assert_allclose(found.loc["sex", "adjusted_p"], wanted)
    assert "sex × age" not in figures(om.logistic("y ~ sex:age", rows)).index


def test_a_factor_without_an_intercept_still_has_ratios(rows):
    free, usual = (figures(om.logistic(f"y ~ {k} + st_slope + age", rows)) for k in (0, 1))
    assert_allclose(free[CRUDE + ADJUSTED], usual[CRUDE + ADJUSTED], rtol=1e-6)
    assert np.isnan(free.loc["st_slope", "adjusted_p"])


def test_weights_and_trials_count_as_the_rows_that_they_stand_for(rows):
    repeated = rows.loc[rows.index.repeat(rows["w"])]
    grouped = repeated.groupby(["sex", "st_slope"])["y"].agg(y="sum", n="size").reset_index()
    wanted = figures(om.logistic("y ~ sex + st_slope", repeated))
    for data, options in (rows, {"weights": "w"}), (grouped, {"trials": "n"}):
        found = figures(om.logistic("y ~ sex + st_slope", data, **options))
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "response", "options"),
    [
        (om.logistic, "y", {"firth": True}),
        (om.logistic, "y", {"cluster": "site", "offset": "st_depression"}),
        (om.logistic, "y", {"weights": "w", "weight_kind": "sampling", "cluster": "site"}),
        (om.logistic, "st_slope", {"baseline": "flat"}),
        (om.logistic, "y", {"matched": "site"}),
        (om.logistic, "y", {"subset": "rest_bp > 125"}),
        (om.logistic, "y", {"weights": "w", "weight_kind": "sampling", "strata": "rest_ecg"}),
        (om.ordinal, "st_slope", {"order": ["upsloping", "flat", "downsloping"]}),
        (om.linear, "rest_bp", {"cov": "hc3"}),
    ],
)
def test_both_columns_keep_the_options_of_the_fit(rows, model, response, options):
    fit = model(f"{response} ~ age + sex", rows, **options)
    found = figures(fit).loc[["age"]]
    for columns, own in (ADJUSTED, fit), (CRUDE, model(f"{response} ~ age", rows, **options)):
        wanted = own.table().query("term == 'age'")
        effects = wanted[["estimate", "low", "high"]]
        assert_allclose(found[columns], effects if model is om.linear else np.exp(effects))
        assert_allclose(found[f"{columns[0]}_p"], wanted["p"])


def test_crude_fits_to_an_array_drop_the_same_rows(rows):
    X = rows[["age", "vessels"]].to_numpy()
    wanted = om.logistic("y ~ age", rows.dropna(subset="vessels")).odds_ratios()["odds_ratio"][1]
    assert_allclose(figures(om.logistic(X, rows["y"])).loc["x0", "crude"], wanted)


def test_a_selected_fit_keeps_its_intervals_and_its_rows(rows):
    best = om.select(om.logistic("y ~ age + sex + rest_ecg + I(vessels > 5)", rows), "bic").best
    table = best.publication_table(labels={"rest_ecg": "ECG"})
    wanted = best.odds_ratios().query("term == 'age'")[["odds_ratio", "low", "high"]]
    found = table.figures.set_index("row").loc[["age"]]
    assert_allclose(found[ADJUSTED], wanted)
    alone = om.logistic("y ~ age", rows.dropna(subset="vessels"))
    assert_allclose(found["crude"], np.exp(alone.coef["age"]))
    assert "chosen by BIC" in table.notes[0]


def test_what_a_fit_lacks_is_explained(rows):
    plain = om.logistic("y ~ age + st_slope", rows)
    for fit, phrase in [
        (om.logistic("y ~ age + sure", rows), "Not estimable: "),
        (om.linear("age ~ w + twice + sex", rows.assign(twice=2 * rows["w"])), "Not estimable: "),
        (om.logistic("y ~ sex + w + max_heart_rate", rows, lasso=0.05), "Removed: "),
        (pickle.loads(pickle.dumps(plain)), "which a saved model lacks"),
    ]:
        table = fit.publication_table()
        assert phrase in " ".join(table.notes) and "nan" not in repr(table)
    with pytest.raises(om.OddsmithError, match="no terms"):
        om.logistic("y ~ 1", rows).publication_table()


def test_the_command_exports_the_same_table(heart_path, tmp_path):
    def run(*flags):
        words = ["logistic", heart_path, "disease ~ age + sex", "--per", "age=10", *flags]
        return CliRunner().invoke(main, list(map(str, words)))

    fit, label = om.logistic("disease ~ age + sex", heart_path), ["--label", "age=Age"]
    table = fit.publication_table(per={"age": 10}, labels={"age": "Age"})
    assert repr(table) in run(*label, "--publication", "--export", tmp_path / "a.html").stdout
    assert (tmp_path / "a.html").read_text("utf-8") == om.format_table(table, "html")
    assert "--label needs" in run(*label).stderr
    run("--export", tmp_path / "a.csv")
    assert "odds_ratio" in pd.read_csv(tmp_path / "a.csv")
