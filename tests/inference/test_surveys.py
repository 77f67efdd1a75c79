"""Sampling weights, strata and subpopulations, against the values that survey.R gets from R."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.cli.main import main
from oddsmith.model import sandwich

ANSWERS = json.loads(Path(__file__).with_name("survey.json").read_text())
SAMPLING = {"weights": "w", "weight_kind": "sampling"}
DESIGNS = {
    "rows": SAMPLING,
    "strata": SAMPLING | {"strata": "region"},
    "clusters": SAMPLING | {"cluster": "town"},
    "nested": SAMPLING | {"strata": "region", "cluster": "psu"},
}
NESTED = DESIGNS["nested"]
PART = "(age > 60 | g == 'c') & town != 4 & region != 'r5'"


def survey_table():
    """Town 7 has no weight, town 11 no complete row, and the towns are numbered within regions."""
    rng, town = np.random.RandomState(0), np.arange(600) % 27
    x, g = rng.normal(size=600) + rng.normal(size=27)[town], rng.choice(list("abc"), 600)
    signal = 0.6 * x + 0.4 * (g == "b") + 0.5 * rng.normal(size=27)[town]
    table = pd.DataFrame({"region": [f"r{at % 6}" for at in town], "psu": town // 6, "town": town})
    return table.assign(
        w=rng.uniform(20, 200, 600) * (town != 7) * (rng.rand(600) > 0.05),
        x=np.where((town == 11) | (rng.rand(600) < 0.05), np.nan, x),
        g=g,
        age=np.where(rng.rand(600) < 0.1, np.nan, rng.randint(20, 90, 600)),
        ill=1 * (signal + rng.logistic(size=600) > 0),
        score=signal + rng.normal(size=600),
    )


@pytest.fixture(scope="module")
def people():
    return survey_table()


def assert_equals_r(fit, case):
    for column in ("estimate", "se", "p", "low"):
        assert_allclose(fit.table()[column], ANSWERS[case][column], rtol=2e-6, err_msg=column)
    tests = fit.term_tests()
    assert tests.attrs["test"] == "Wald F"
    expected = [ANSWERS[case]["F"], ANSWERS[case]["F_p"]]
    assert_allclose(tests.loc[1, ["statistic", "p"]].tolist(), expected, rtol=2e-6)


@pytest.mark.parametrize("case", ANSWERS)
def test_errors_intervals_and_tests_equal_those_of_svyglm(people, case):
    kind, design, part = case.split()
    formula = f"{'ill' if kind == 'logistic' else 'score'} ~ x + g"
    subset = PART if part == "part" else None
    fit = getattr(om, kind)(formula, people, subset=subset, **DESIGNS[design])
    assert_equals_r(fit, case)
    assert f"t, with {ANSWERS[case]['df']} degrees" in " ".join(fit.summary().split())


@pytest.mark.parametrize("design", ["strata", "nested"])
def test_a_streamed_saved_or_pickled_survey_is_the_same(people, design, tmp_path, monkeypatch):
    monkeypatch.setattr(sandwich, "_CLUSTER_NUMBERS", 20)
    people.sort_values("region").to_csv(path := tmp_path / "people.csv", index=False)
    fit = om.logistic("ill ~ x + g", path, subset=PART, memory="10kB", **DESIGNS[design])
    fit.save(tmp_path / "model.json")
    for each in (fit, om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_equals_r(each, f"logistic {design} part")
        assert each.summary() == fit.summary()


def test_the_command_line_takes_strata_and_a_subset(people, tmp_path):
    people.to_csv(path := tmp_path / "people.csv", index=False)
    flags = [
        "--weights",
        "w",
        "--weight-kind",
        "sampling",
        "--strata",
        "region",
        "--cluster",
        "psu",
        "--json",
    ]
    result = CliRunner().invoke(
        main, ["linear", str(path), "score ~ x + g", *flags, "--subset", PART]
    )
    found = [row["p"] for row in json.loads(result.stdout)["table"]]
    assert_allclose(found, ANSWERS["linear nested part"]["p"], rtol=2e-6)


def test_nesting_equals_clusters_with_labels_of_their_own_in_every_analysis(people):
    nested = om.logistic("g ~ x + ill", people, **NESTED)
    arrays = {"strata": people.region.to_numpy(), "cluster": people.town}
    own = om.logistic("g ~ x + ill", people, **SAMPLING, **arrays)
    assert_allclose(nested.cov, own.cov, rtol=1e-9)
    assert_allclose(nested.cross_validate(5).log_loss, own.cross_validate(5).log_loss, rtol=0.03)
    assert_allclose(nested.with_baseline("b").with_baseline("a").se, nested.se)
    assert_allclose(nested.refit().se, nested.se)


@pytest.mark.parametrize(
    "options", [NESTED | {"subset": "town < 9"}, {"cluster": "ill"}], ids=["survey", "clusters"]
)
def test_too_few_clusters_give_no_interval_and_say_so(people, options, tmp_path):
    formula = "score ~ ill" if options["cluster"] == "ill" else "score ~ x + g"
    with pytest.warns(om.OddsmithWarning, match="too few clusters"):
        fit = om.linear(formula, people, **options)
    for table in (fit.table(), fit.marginal_effects(), fit.predict_interval(people[:3])):
        assert table.estimate.notna().all() and table.filter(["p", "low"]).isna().all(axis=None)
    assert fit.term_tests().p.isna().all() and "too few clusters" in fit.summary()
    fit.report(tmp_path / "report.html")
    assert "too few clusters" in (tmp_path / "report.html").read_text("utf-8")


def test_a_stratum_of_one_cluster_is_refused_by_name_if_it_is_used(people):
    lonely = people[(people.region != "r2") | (people.psu == 0)]
    with pytest.raises(om.OddsmithError, match=r"Stratum 'r2' of 'region' .* one cluster.* Merge"):
        om.logistic("ill ~ x", lonely, **NESTED)
    others = om.logistic("ill ~ x", lonely, subset="region != 'r2'", **NESTED)
    assert_allclose(others.se, om.logistic("ill ~ x", people[people.region != "r2"], **NESTED).se)
    with pytest.raises(om.OddsmithError, match="only one row"):
        om.logistic("ill ~ x", people, strata=people.index == 0, **SAMPLING)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"weights": "w"}, "sampling"),
        (SAMPLING | {"cov": "hc1"}, "Leave out cov"),
        (SAMPLING | {"ridge": 0.1}, "penalised"),
    ],
)
def test_what_strata_cannot_go_with_is_refused(people, options, reason):
    with pytest.raises(om.OddsmithError, match=reason):
        om.logistic("ill ~ x", people, strata="region", **options)
