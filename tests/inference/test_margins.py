import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

FIGURES = ["estimate", "se"]


def by_differences(fit, after, before, step=1.0, weights=None):
    """An effect from predictions alone, and its error from a numerical Jacobian."""
    model = fit.model

    def effect(change):
        coef = model.solution.coef + change.reshape(model.solution.coef.shape)
        moved = om.Fit(replace(model, solution=replace(model.solution, coef=coef)))
        predict = moved.predict_proba if model.classes else moved.predict
        gaps = (predict(after) - predict(before)).to_numpy().reshape(len(after), -1) / step
        return np.average(gaps[:, -1:] if gaps.shape[1] == 2 else gaps, axis=0, weights=weights)

    slopes = [(effect(1e-3 * axis) - effect(-1e-3 * axis)) / 2e-3 for axis in model.root.T]
    return np.column_stack([effect(0 * model.root[:, 0]), np.linalg.norm(slopes, axis=0)])


def slope(fit, data, name, weights=None):
    after, before = (data.assign(**{name: data[name] + step}) for step in (1e-5, -1e-5))
    return by_differences(fit, after, before, 2e-5, weights)


def rows(table, term):
    return table[table.term == term][FIGURES]


@pytest.mark.parametrize(
    "terms",
    [
        "x + u",
        "0 + x * g + I(x^2) + offset(shift)",
        "poly(x, 3) + log(x):u + x:sqrt(x)",
        "ns(x, 3) + scale(exp(-x / 2)):u + I(abs(u) / x - 2^x)",
        "poly(log1p(x), 2, raw=True) + I(x * (u > 0))",
    ],
)
def test_a_slope_runs_through_every_term(fit_terms, study, terms):
    fit = fit_terms(terms)
    assert_allclose(rows(fit.marginal_effects(), "x"), slope(fit, study, "x"), 1e-4, 1e-7)


def test_factors_and_truth_values_get_discrete_changes(fit_terms, study):
    fit = fit_terms("x * C(g, ref='b') + flag + C(repeats) + u:I(g == 'a')", cov="hc1")
    table = fit.marginal_effects()
    cases = [("g[T.a]", "g", "a", "b"), ("flag", "flag", True, False)]
    for term, name, after, before in [*cases, ("repeats[T.3]", "repeats", 3, 1)]:
        changed = (study.assign(**{name: value}) for value in (after, before))
        assert_allclose(rows(table, term), by_differences(fit, *changed), rtol=1e-4)


def test_a_cut_is_switched_rather_than_given_a_slope_of_zero(fit_terms, study):
    table = fit_terms("u + I(x > 3)").marginal_effects()
    expected = fit_terms("u + high", study.assign(high=study.x > 3)).marginal_effects()
    assert table.term[:2].tolist() == ["u", "I(x > 3)"]
    assert_allclose(table[FIGURES], expected[FIGURES])


def test_effects_cover_the_baseline_and_add_up_to_nothing(small):
    table = om.logistic("k ~ x + w", small, baseline="B").marginal_effects()
    assert table["class"].tolist() == list("AABBCC")
    assert_allclose(table.groupby("term").estimate.sum(), 0, atol=1e-12)


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_weights_weigh_the_average(fit_terms, study, kind):
    fit = fit_terms("x * u + w", weights="repeats", weight_kind=kind)
    for name in ("x", "w"):
        expected = slope(fit, study, name, study.repeats)
        assert_allclose(rows(fit.marginal_effects(), name), expected, rtol=1e-4)


def test_trials_weigh_the_average(study):
    fit = om.logistic("wins ~ x * u + w", study, trials="tries")
    for name in ("x", "w"):
        expected = slope(fit, study, name, study.tries)
        assert_allclose(rows(fit.marginal_effects(), name), expected, rtol=1e-4)


def test_powers_of_a_year_lose_no_accuracy(fit_terms):
    raw, tame = fit_terms("year + I(year^2) + I(year^3)"), fit_terms("poly(year, 3)")
    assert_allclose(raw.marginal_effects()[FIGURES], tame.marginal_effects()[FIGURES], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::oddsmith.errors.AliasWarning")
def test_aliasing_hides_only_what_it_leaves_undetermined(fit_terms, study):
    expected = fit_terms("x + u").marginal_effects()
    for terms in ("x + u + year", "x + u + I(x + u)"):
        table = fit_terms(terms).marginal_effects()
        assert_allclose(table[table.term != "year"][FIGURES], expected[FIGURES], rtol=1e-6)
        assert rows(table, "year").isna().all(axis=None)
    empty_cell = fit_terms("g * flag", study[(study.g != "c") | ~study.flag]).marginal_effects()
    assert empty_cell.estimate[:3].isna().tolist() == [False, True, True]


def test_separation_hides_only_the_effects_of_infinite_estimates(study):
    data = study.assign(binary=study.binary.where(study.rare == 0, 1))
    data["g"] = data.g.where(data.rare == 0, "d")
    rest = om.logistic("binary ~ x + g", data[data.rare == 0]).marginal_effects()
    with pytest.warns(om.SeparationWarning):
        table = om.logistic("binary ~ x + g", data).marginal_effects()
    assert table.estimate.isna().tolist() == [False, False, False, True]
    assert_allclose(rows(table, "x"), rows(rest, "x") * (1 - data.rare.mean()), rtol=1e-6)


def test_a_penalised_fit_has_effects_without_errors(fit_terms):
    table = fit_terms("x + u * g", ridge=1e-9).marginal_effects()
    assert_allclose(table.estimate, fit_terms("x + u * g").marginal_effects().estimate, atol=1e-5)
    assert table.se.isna().all()


def test_an_array_is_not_copied():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 50))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    tracemalloc.start()
    table = om.logistic(X, y, cov="hc3", threads=1).marginal_effects()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert table.estimate[0] == pytest.approx(0.2066, abs=4 * table.se[0])
