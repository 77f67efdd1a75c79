import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax

import oddsmith as om
from oddsmith.inference import profile

CUT = 3.841458820694124
COLUMNS = ["statistic", "p", "low", "high"]


def test_a_table_uses_one_method(small):
    fit = om.logistic("y ~ x", small)
    assert_allclose(fit.table().loc[1, ["low", "high"]].tolist(), [-0.2531, 1.4413], atol=1e-4)
    row = fit.table(ci="profile").iloc[1]
    assert_allclose([row.low, row.high], [-0.108, 1.762], atol=2e-3)
    assert row.p == pytest.approx(0.104153, abs=1e-6)
    assert fit.table(1 - row.p, "profile").low[1] == pytest.approx(0, abs=1e-6)
    assert "profile likelihood" in " ".join(fit.summary(ci="profile").split())


def test_multinomial_bounds_are_where_the_deviance_crosses_the_cut(study):
    fit = om.logistic("multi ~ x + u", study, weights="repeats", offset="shift")
    X, y = np.column_stack([np.ones(len(study)), study.x, study.u]), pd.Categorical(study.multi)
    offset, repeats = study[["shift"]].to_numpy(), study.repeats.to_numpy()

    def deviance(free, at, value):
        eta = X @ np.insert(free, at, value).reshape(2, 3).T + offset
        logs = log_softmax(np.column_stack([np.zeros(len(X)), eta]), axis=1)
        return 2 * (fit.loglik - repeats @ logs[np.arange(len(X)), y.codes])

    for at, row in fit.table(ci="profile").iloc[[1, 3, 5]].iterrows():
        for value, rise in [(row.low, CUT), (row.high, CUT), (0, row.statistic**2)]:
            assert minimize(deviance, np.zeros(5), (at, value)).fun == pytest.approx(rise, abs=1e-5)


def test_a_separated_column_gets_a_one_sided_interval(small):
    with pytest.warns(om.SeparationWarning, match="firth"):
        fit, mirrored = om.logistic("y ~ z", small), om.logistic("y ~ z", small, event=0)
    row = fit.table(ci="profile").iloc[1]
    assert (row.estimate, row.high) == (np.inf, np.inf)
    assert row.p == pytest.approx(0.0632, abs=1e-4)
    held = om.logistic("y ~ 1", small, offset=row.low * small.z)
    assert 2 * (fit.loglik - held.loglik) == pytest.approx(CUT, abs=1e-6)
    other = mirrored.table(ci="profile").iloc[1]
    assert_allclose([other.low, other.high], [-np.inf, -row.low], rtol=1e-6)
    assert fit.odds_ratios(ci="profile").high[1] == np.inf


@pytest.mark.filterwarnings("ignore::oddsmith.errors.SeparationWarning")
def test_complete_separation_bounds_what_it_can(small):
    fit = om.logistic("y ~ x + g", small)
    row = fit.table(ci="profile").iloc[1]
    held = om.logistic("y ~ g", small, offset=row.low * small.x)
    assert 2 * (fit.loglik - held.loglik) == pytest.approx(CUT, abs=1e-6)
    classes = om.logistic("k ~ x", pd.DataFrame({"x": range(6), "k": list("AABBCC")}))
    slopes = classes.table(ci="profile").query("term == 'x'")
    assert np.isfinite(slopes.low).all() and np.isposinf(slopes.high).all()


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("response", ["y", "k"])
def test_the_safeguarded_search_agrees_with_the_fast_one(small, response, firth, monkeypatch):
    fit = om.logistic(f"{response} ~ x", small, firth=firth)
    expected = fit.table(ci="profile")[COLUMNS]
    for name in ("reach_goals", "reach_firth_goals"):
        monkeypatch.setattr(profile, name, lambda _, goals: np.full((2, len(goals.sides)), np.nan))
    fit = om.logistic(f"{response} ~ x", small, firth=firth)
    assert_allclose(fit.table(ci="profile")[COLUMNS], expected, rtol=1e-5, atol=1e-6)


def test_many_rows_give_the_bounds_of_their_counts():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (100_000, 8)).astype(float)
    data = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] * 3 + rng.logistic(size=len(X)) > 1)
    counts = data.value_counts().reset_index()
    wide = "y ~ (x0 + x1 + x2 + x3 + x4)^2 + x5 + x6 + x7"
    expected = om.logistic(wide, counts, weights="count").table(ci="profile")[COLUMNS]
    assert_allclose(om.logistic(wide, data).table(ci="profile")[COLUMNS], expected, 1e-5, 1e-6)


@pytest.mark.parametrize("firth", [False, True])
def test_neither_conditioning_nor_aliasing_moves_the_other_bounds(study, firth):
    with pytest.warns(om.AliasWarning):
        raw = om.logistic("binary ~ u + year + x + I(year^2) + I(year^3)", study, firth=firth)
    tame = om.logistic("binary ~ u + poly(year, 3)", study, firth=firth)
    found, expected = raw.table(ci="profile")[COLUMNS], tame.table(ci="profile")[COLUMNS]
    assert_allclose(found.iloc[1], expected.iloc[1], rtol=1e-4)
    assert found.p.iloc[-1] == pytest.approx(expected.p.iloc[-1], rel=1e-4)
    assert found.iloc[3].isna().all()


def test_a_linear_profile_is_the_t_interval(small):
    fit = om.linear("x ~ y", small)
    assert fit.table(ci="profile").equals(fit.table())


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"cov": "hc0"}, "robust"), ({"cluster": "c"}, "clustered"), ({"ridge": 0.1}, "penalised")],
)
def test_profiles_need_a_likelihood(small, options, reason):
    with pytest.raises(om.OddsmithError, match=reason):
        om.logistic("y ~ x", small, **options).table(ci="profile")
