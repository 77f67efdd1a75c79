"""Every output of every kind of fit gives the same figures, or a reason."""

import html
import json
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.inference.coefficients import slope_names
from oddsmith.report.document import as_text
from oddsmith.report.figures import figure, interval, ratio
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.plot_kinds import PLOTS, named_plot
from oddsmith.report.tables.catalogue import TABLES, named_table, table_record, table_text
from oddsmith.report.tables.records import analysis_record, as_json
from tests.io.kinds_of_fit import HEART, KINDS, fit_of

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
fit_of = cache(fit_of)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """The words of a report, whose plots are computed but not drawn."""
    monkeypatch.setattr(Plot, "svg", lambda plot: b"")

    def words(fit, **options):
        fit.report(tmp_path / "report.html", **options)
        text = (tmp_path / "report.html").read_text("utf-8")
        return html.unescape(re.sub(r"<(style|script)\b.*?</\1>|<[^>]*>", " ", text, flags=re.S))

    return words


def written_on(plot):
    return " ".join(" ".join(text.get_text() for text in plot.findobj(Text)).split())


@pytest.mark.parametrize("kind", KINDS)
def test_every_output_shows_the_same_intervals(kind, page, tmp_path):
    fit = fit_of(kind)
    response, has_likelihood = fit.model.response, not fit.model.options.is_robust
    ci = "profile" if has_likelihood and not fit.model.penalised else None
    options = {"level": 0.8, "ci": ci, "per": dict.fromkeys(slope_names(fit.model)[:1], 10)}
    table, analysis = fit.table(**options), fit.analysis(**options)

    record = pd.DataFrame(json.loads(as_json(analysis_record(analysis)))["table"])
    om.export(named_table(analysis, "coefficients"), tmp_path / "table.csv")
    for other in record, pd.read_csv(tmp_path / "table.csv"):
        for column in "estimate", "low", "high":
            assert_allclose(other[column].astype(float), table[column], rtol=1e-12)

    texts = [fit.summary(**options), page(fit, **options)]
    slopes = table[table["term"] != "Intercept"].dropna(subset=["low", "high"])
    bounds = response.as_effects(slopes[["low", "high"]].to_numpy())
    for low, high in bounds:
        spell = ratio if response.has_ratios else lambda value: figure(value, 4)
        assert all(interval(spell(low), spell(high)) in text for text in texts)
    if len(bounds) and not response.predictor_labels:
        forest = written_on(fit.plot.coefficients(**options)).replace("−", "-").replace("∞", "inf")
        bounds = bounds[~slopes["term"].str.contains(r"poly\(|ns\(").to_numpy()]
        assert all(interval(spell(low), spell(high)) in forest for low, high in bounds)
        texts.append(forest)
    assert not any("95% interval" in text for text in texts)
    assert all("(per 10)" in " ".join(text.split()) for text in texts if options["per"])


@pytest.mark.parametrize("is_loaded", [False, True], ids=["with rows", "loaded"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_table_and_plot_is_made_or_refused_with_a_reason(kind, is_loaded):
    fit = pickle.loads(pickle.dumps(fit_of(kind))) if is_loaded else fit_of(kind)
    ci = None if fit.model.profile is None else "wald"  # a stored profile has only one level
    analysis = fit.analysis(level=0.8, ci=ci, contrasts={fit.model.schema.names[-1]: 1})
    variables, made = fit.model.schema.formula.predictors, set()

    def attempt(name, make):
        try:
            make(name)
            made.add(name)
        except om.OddsmithError as error:
            assert re.search(r"[a-z] [a-z].*\.$", str(error)), name

    def table(name):
        assert len(named_table(analysis, name).columns)
        assert "95%" not in as_text(table_text(analysis, name))
        as_json(table_record(analysis, name))

    def plot(name):
        if len(variables) >= (count := len(PLOTS[name].needed)):
            assert "95% interval" not in named_plot(analysis, name, *variables[:count]).caption

    for name in TABLES:
        attempt(name, table)
    for name in PLOTS:
        attempt(name, plot)
    assert "coefficients" in made
    assert ({"metrics", "residuals", "margins"} <= made) != is_loaded
    assert ("roc" in made) == (fit.model.response.has_classes and not is_loaded)


def test_findings_take_the_steps_and_intervals_of_the_table(page):
    fit = om.logistic("disease ~ age + thallium", HEART)
    options = {"level": 0.9, "ci": "profile", "per": {"age": 5}}
    findings = page(fit, **options).rpartition("Findings")[2].partition("Estimates")[0]

    assert "Each extra 5 units of age" in findings
    for row in fit.odds_ratios(**options)[1:].itertuples():
        assert f"{ratio(row.odds_ratio)} (90% interval {ratio(row.low)} to {ratio(row.high)}" in (
            findings
        )


@pytest.mark.parametrize("rows", ["test", "folds", "evaluation"])
def test_performance_is_shown_on_the_rows_and_at_the_threshold_asked_for(rows, page):
    fit, new = om.logistic("disease ~ age + max_heart_rate", HEART[:200]), HEART[200:]
    options = {"test": new} if rows == "test" else {"folds": 4, "seed": 3}
    found = fit.evaluate(new, threshold=0.3)
    if rows == "folds":
        found = fit.out_of_fold(4, seed=3, threshold=0.3)
    options = {"test": found} if rows == "evaluation" else options | {"threshold": 0.3}
    metrics, words = found.metrics(0.8), page(fit, level=0.8, **options)

    area = f"{metrics['auc_low']:.3f} to {metrics['auc_high']:.3f}"
    assert area in words and f"80% interval {area}" in written_on(
        fit.plot.roc(level=0.8, **options)
    )
    assert re.search(rf"Sensitivity, at a threshold of 0.3\s+{metrics['sensitivity']:.3f}", words)
    assert f" {metrics['true_positives']:.0f} " in written_on(fit.plot.confusion(**options))
    line = fit.plot.boundary("age", "max_heart_rate", **options).axes[0].collections[-1]
    on_line = pd.DataFrame(line.get_paths()[0].vertices, columns=["age", "max_heart_rate"])
    assert_allclose(fit.predict_proba(on_line)["yes"], 0.3, atol=1e-6)


def test_a_report_holds_the_tables_asked_for_but_no_single_rows(page):
    fit = om.logistic("disease ~ age + sex", HEART)
    options = {"tables": ["margins", "influence"], "contrasts": "10 * age"}
    words = page(fit, **options)

    assert figure(fit.marginal_effects()["estimate"][0]) in words
    assert ratio(fit.contrast("10 * age")["odds_ratio"][0]) in words
    assert "The most influential rows" not in words and "could show single rows" in words
    assert "The most influential rows" in page(fit, include_rows=True, **options)


def test_the_python_in_a_report_writes_the_same_report(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = om.logistic("disease ~ age + sex", HEART)
    page(fit, level=np.float64(0.9), ci="profile", per={"age": 10}, test=HEART[:90], folds=3)
    first = (tmp_path / "report.html").rename("first.html").read_text("utf-8")

    code = html.unescape(re.search("<code>(.*)</code>", first, re.S)[1])
    exec(code, {"data": HEART, "test": HEART[:90]})
    assert (tmp_path / "report.html").read_text("utf-8") == first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci": "exact"}, "'wald', 'profile'"),
        ({"tables": ["margin"]}, "'margins'"),
        ({"per": {"sex": 2}}, "not a term with a slope"),
        ({"threshold": 2}, "between 0 and 1"),
        ({"threshold": 0.3, "test": "evaluation"}, "was made at 0.5"),
    ],
)
def test_a_bad_option_is_refused(options, message, page):
    fit = om.logistic("disease ~ age + sex", HEART)
    with pytest.raises(om.OddsmithError, match=message):
        page(fit, **options | ({"test": fit.evaluate()} if "test" in options else {}))
