import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

MICE = json.loads(Path(__file__).with_name("pooled.json").read_text())
TERMS = " ~ age + sex + cholesterol"


@pytest.fixture
def completions(heart):
    tables = [heart.copy() for _ in range(4)]
    for j, table in enumerate(tables, 1):
        for name in ("cholesterol", "sex"):
            table.loc[:59, name] = heart[name].to_numpy()[60 * j : 60 * j + 60]
    return tables


@pytest.mark.parametrize("has_rows", [True, False])
@pytest.mark.parametrize(("kind", "y"), [("logistic", "disease"), ("linear", "max_heart_rate")])
def test_pooling_agrees_with_mice(completions, kind, y, has_rows):
    fits = [getattr(om, kind)(y + TERMS, table) for table in completions]
    fit = om.pool(fits if has_rows else pickle.loads(pickle.dumps(fits)))
    found = fit.table().merge(fit.missing_information())
    for name, values in MICE[kind].items():
        assert_allclose(found[name], values, rtol=1e-5, err_msg=name)
    assert np.isnan(fit.aic) and np.isnan(fit.bic)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (om.logistic, {"cov": "hc3"}),
        (om.logistic, {"firth": True}),
        (om.logistic, {"cluster": "age"}),
        (om.ordinal, {"order": ["upsloping", "flat", "downsloping"]}),
    ],
)
def test_the_covariance_is_within_plus_between(completions, model, options):
    fits = [model("st_slope ~ sex + cholesterol", table, **options) for table in completions]
    coef = np.array([fit.coef.to_numpy().T.ravel() for fit in fits])
    size, pooled = coef.shape[1], om.pool(fits)
    total = np.mean([fit.cov.to_numpy() for fit in fits], axis=0)[:size, :size]
    total += (1 + 1 / 4) * np.cov(coef.T)
    assert_allclose(pooled.coef.to_numpy().T.ravel(), coef.mean(axis=0), rtol=1e-6)
    assert_allclose(pooled.cov.to_numpy()[:size, :size], total, rtol=1e-5)


def test_all_completions_share_one_basis(completions):
    """So two spellings of one curve pool to the same predictions, in any order."""
    fits = [om.logistic("disease ~ poly(cholesterol, 2)", table) for table in completions]
    raw = [om.logistic("disease ~ cholesterol + I(cholesterol^2)", t) for t in completions]
    new = {"cholesterol": [150, 250, 400]}
    assert_allclose(om.pool(fits).predict_interval(new), om.pool(raw).predict_interval(new), 1e-3)
    assert_allclose(om.pool(fits).predict_proba(new), om.pool(raw).predict_proba(new), 1e-7)
    assert_allclose(om.pool(fits).coef, om.pool(fits[::-1]).coef)
    with pytest.raises(om.OddsmithError, match="other levels, knots or scales"):
        om.pool(pickle.loads(pickle.dumps(fits)))


def test_effects_are_averaged_over_the_completions(completions):
    fit = om.pool([om.logistic("disease" + TERMS, table) for table in completions])
    stack = pd.concat(completions)
    risks = [fit.predict_proba(stack.assign(sex=sex))["yes"].mean() for sex in ("female", "male")]
    p = fit.predict_proba(stack)["yes"]
    slope = (p * (1 - p)).mean()
    expected = [slope * fit.coef["age"], risks[1] - risks[0], slope * fit.coef["cholesterol"]]
    assert_allclose(fit.marginal_effects().estimate, expected)
    assert_allclose(fit.risks("sex").risk, risks)


def test_a_term_of_one_column_is_tested_as_in_the_table(completions):
    fit = om.pool([om.logistic("disease" + TERMS, table) for table in completions])
    assert_allclose(fit.term_tests().p, fit.table().p[1:])


def test_a_papers_crude_estimates_are_pooled_too(completions):
    full, alone = (
        om.pool([om.logistic(formula, table) for table in completions])
        for formula in ("disease" + TERMS, "disease ~ sex")
    )
    text, (_, ratio, low, high, _) = str(full.publication_table()), alone.odds_ratios().iloc[-1]
    assert f"{ratio:.2f} ({low:.2f} to {high:.2f})" in text and "139/303 " in text


def test_another_baseline_pools_alike(completions):
    def pooled(**options):
        return om.pool([om.logistic("st_slope" + TERMS, t, **options) for t in completions])

    pd.testing.assert_frame_equal(
        pooled().with_baseline("flat").table(), pooled(baseline="flat").table(), rtol=1e-5
    )


def test_the_search_charges_each_term_for_its_missing_information(completions):
    fits = [om.logistic("disease" + TERMS, table) for table in completions]
    extra = 1.25 * np.var([f.coef for f in fits], axis=0, ddof=1)
    ratios = dict(zip(TERMS[3:].split(" + "), (extra / np.mean([f.se**2 for f in fits], 0))[1:]))  # noqa: B905
    choice = om.select(om.pool(fits), "aic", top=8)
    stack = pd.concat(completions)
    assert (
        choice.proven and len(choice.table) == 8 and choice.table.criterion.is_monotonic_increasing
    )
    for terms, criterion in zip(choice.table.terms, choice.table.criterion, strict=True):
        loglik = om.logistic(f"disease ~ {' + '.join(['1', *terms])}", stack).loglik / 4
        charged = 1 + sum(1 + ratios[term] for term in terms)
        assert criterion == pytest.approx(2 * charged - 2 * loglik)
    direct = om.pool([om.logistic(choice.best.formula, table) for table in completions])
    pd.testing.assert_frame_equal(choice.best.table(ci="wald"), direct.table())
    assert "selective" in str(choice.best)


def test_what_cannot_be_pooled_or_done_is_refused(completions, heart):
    fits = [om.logistic("disease" + TERMS, table) for table in completions]
    for others, message in [
        ([], "two or more"),
        ([fits[0]], "same data"),
        ([om.logistic("disease ~ age", heart)], "has the formula"),
        ([om.logistic("disease" + TERMS, heart[1:])], "used 302 rows"),
        ([om.logistic("disease" + TERMS, heart, ridge=1)], "penalised"),
        (["fit"], "list of fits"),
    ]:
        with pytest.raises(om.OddsmithError, match=message):
            om.pool([fits[0], *others])
    fit = om.pool(fits)
    for job, message in [
        (fit.cross_validate, "must repeat the imputation"),
        (lambda: fit.table(ci="profile"), "pooled"),
        (lambda: om.compare(fit, fit), "no AIC"),
        (fits[0].missing_information, "impute=20"),
    ]:
        with pytest.raises(om.OddsmithError, match=message):
            job()
