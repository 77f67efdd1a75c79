"""Ordinal fits, against statsmodels, finite differences and brute force."""

import json
from itertools import chain, combinations

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.special import expit
from scipy.stats import chi2
from statsmodels.miscmodels.ordinal_model import OrderedModel

import oddsmith as om
from oddsmith.cli.main import main

GRADES = ["none", "mild", "moderate", "severe"]
FORMULA = "grade ~ x + z + g"


def patients(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(50, 10, n), rng.choice(list("abc"), n)
    code = np.digitize(x + 0.02 * z + 0.7 * (g == "b") + rng.logistic(size=n), [0, 1.2, 2.5])
    columns = {"x": x, "z": z, "g": g, "code": code, "grade": np.array(GRADES)[code]}
    return pd.DataFrame(columns | {"w": rng.integers(1, 4, n), "ward": np.arange(n) % 30})


DATA = patients()
X = np.column_stack([DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])


@pytest.fixture(scope="module")
def fit():
    return om.ordinal(FORMULA, DATA, GRADES)


def parameters(fit):
    return np.append(fit.coef, fit.thresholds)


def chances(at, X=X):
    """(n, K), from the slopes and then the thresholds."""
    at_most = expit(np.array([-np.inf, *at[-3:], np.inf]) - (X @ at[:-3])[:, None])
    return np.diff(at_most, axis=1)


def log_chances(at):
    return np.log(chances(at)[np.arange(len(X)), DATA.code])


def jacobian(function, at):
    steps = np.eye(len(at)) * 1e-6
    return np.stack([(function(at + s) - function(at - s)) / 2e-6 for s in steps], axis=-1)


def errors_of(function, fit):
    slopes = jacobian(function, parameters(fit))
    return np.sqrt(np.einsum("...i,ij,...j->...", slopes, fit.cov, slopes))


def test_the_fit_is_that_of_statsmodels(fit):
    peer = OrderedModel(DATA.code, X, distr="logit").fit(method="newton", disp=False)
    assert_allclose(fit.coef, peer.params[:4], rtol=1e-6)
    assert_allclose(fit.se, peer.bse[:4], rtol=1e-3)  # its Hessian is by differences
    assert_allclose(fit.thresholds, peer.model.transform_threshold_params(peer.params)[1:-1], 1e-6)
    assert_allclose([fit.loglik, fit.null_loglik, fit.aic], [peer.llf, peer.llnull, peer.aic])
    assert_allclose(fit.predict_proba(DATA), peer.predict(X), rtol=1e-6)
    assert list(fit.predict_proba(DATA)) == fit.classes == GRADES


def test_tables_have_thresholds_in_place_of_an_intercept(fit):
    names = ["x", "z", "g[T.b]", "g[T.c]", "none|mild", "mild|moderate", "moderate|severe"]
    assert list(fit.table().term) == list(fit.cov) == names
    assert list(fit.odds_ratios().term) == names[:4]
    assert_allclose(fit.table().estimate, parameters(fit))
    assert_allclose(fit.table().se, np.sqrt(np.diag(fit.cov)))
    assert "Intercept" not in str(fit) and "mild|moderate" in str(fit)


def test_the_order_comes_from_the_column_where_it_has_one(fit, tmp_path):
    ranked = pd.Categorical(DATA.grade, GRADES, ordered=True)
    labels = {"grade": dict(enumerate(GRADES))}
    pyreadstat.write_sav(
        DATA.assign(grade=DATA.code), tmp_path / "t.sav", variable_value_labels=labels
    )
    for data in (DATA.assign(grade=ranked), DATA.assign(grade=5 * DATA.code), tmp_path / "t.sav"):
        assert_allclose(om.ordinal(FORMULA, data).coef, fit.coef)
    assert_allclose(om.ordinal(FORMULA, DATA, GRADES[::-1]).coef, -fit.coef)
    assert "use ordinal" in str(om.logistic(FORMULA, DATA.assign(grade=ranked)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {}, "text with no order"),
        (DATA.astype({"grade": "category"}), {}, "text with no order"),
        (DATA, {"order": GRADES[1:]}, "'none', which order does not name"),
        (DATA, {"order": [*GRADES, "mild"]}, "twice"),
        (DATA, {"order": "none,mild"}, "List the classes"),
        (DATA, {"order": GRADES, "cov": "hc3"}, "Leverage is not defined"),
    ],
)
def test_what_has_no_meaning_is_refused(data, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.ordinal(FORMULA, data, **options)


def test_an_empty_class_is_named(fit):
    wider = om.ordinal(FORMULA, DATA, ["none", "slight", *GRADES[1:]])
    assert "No row used has the class 'slight'" in str(wider)
    assert_allclose(wider.thresholds, fit.thresholds)


def test_weights_repeat_rows_and_an_offset_moves_a_slope(fit):
    weighted = om.ordinal(FORMULA, DATA, GRADES, weights="w")
    repeated = om.ordinal(FORMULA, DATA.loc[DATA.index.repeat(DATA.w)], GRADES)
    pd.testing.assert_frame_equal(weighted.table(), repeated.table())
    moved = om.ordinal(FORMULA + " + offset(2 * x)", DATA, GRADES)
    assert_allclose(moved.coef, fit.coef - [2, 0, 0, 0])


def test_robust_and_clustered_errors_are_the_sandwich(fit):
    scores, bread = jacobian(log_chances, parameters(fit)), fit.cov.to_numpy()
    totals = pd.DataFrame(scores).groupby(DATA.ward).sum().to_numpy() * np.sqrt(30 / 29)
    for options, z in (({"cov": "hc0"}, scores), ({"cluster": "ward"}, totals)):
        robust = om.ordinal(FORMULA, DATA, GRADES, **options)
        assert_allclose(robust.cov, bread @ z.T @ z @ bread, rtol=1e-5, atol=1e-9)


def test_profile_bounds_and_term_tests_are_those_of_refits(fit):
    row = fit.table(ci="profile").iloc[0]
    for bound in (row.low, row.high):
        held = om.ordinal(f"grade ~ z + g + offset({bound} * x)", DATA, GRADES)
        assert_allclose(2 * (fit.loglik - held.loglik), chi2.ppf(0.95, 1), rtol=1e-5)
    test = fit.term_tests().set_index("term").loc["g"]
    assert_allclose(
        test.statistic, 2 * (fit.loglik - om.ordinal("grade ~ x + z", DATA, GRADES).loglik)
    )
    assert test.df == 2


def test_margins_risks_and_intervals_allow_for_the_thresholds(fit):
    def at_level(at, level):
        return chances(
            at, np.column_stack([X[:, :2], np.tile(np.eye(3)[level, 1:], (300, 1))])
        ).mean(axis=0)

    def slope(at):
        step = np.array([1e-3, 0, 0, 0])
        return (chances(at, X + step) - chances(at, X - step)).mean(axis=0) / 2e-3

    margins, risks = fit.marginal_effects(), fit.risks("g").query("value == 'b'")
    for term, effect in (("x", slope), ("g[T.b]", lambda at: at_level(at, 1) - at_level(at, 0))):
        rows = margins[margins.term == term]
        assert_allclose(rows.estimate, effect(parameters(fit)), rtol=1e-5)
        assert_allclose(rows.se, errors_of(effect, fit), rtol=1e-4)
    assert_allclose(risks.risk, at_level(parameters(fit), 1))
    assert_allclose(risks.difference_high, rows.high)

    def log_odds(at):
        return np.log(chances(at, X[:1]) / (1 - chances(at, X[:1])))[0]

    high = fit.predict_interval(DATA[:1]).xs("high", axis=1, level=1).iloc[0]
    assert_allclose(
        high, expit(log_odds(parameters(fit)) + 1.959964 * errors_of(log_odds, fit)), 1e-5
    )
    assert_allclose(fit.effect("x", 2, versus=0)["estimate"], 2 * fit.coef["x"])


def test_brants_test_equals_its_statement_in_matrices(fit):
    design = sm.add_constant(X)
    logits = [sm.Logit(DATA.code > at, design).fit(disp=False) for at in range(3)]
    risks, bread = [f.predict() for f in logits], block_diag(*(f.cov_params() for f in logits))
    meat = np.block(
        [
            [design.T * (risks[max(j, k)] * (1 - risks[min(j, k)])) @ design for k in range(3)]
            for j in range(3)
        ]
    )
    values, table = (
        np.concatenate([f.params for f in logits]),
        fit.proportional_odds().set_index("term"),
    )
    for term, columns in (("All terms", [1, 2, 3, 4]), ("x", [1]), ("g", [3, 4])):
        D = np.kron([[1, -1, 0], [1, 0, -1]], np.eye(5)[columns])
        statistic = D @ values @ np.linalg.solve(D @ bread @ meat @ bread @ D.T, D @ values)
        assert_allclose(table.loc[term], [len(D), statistic, chi2.sf(statistic, len(D))], rtol=1e-6)


def test_brants_test_finds_the_term_that_breaks_the_assumption():
    data = patients(2_000)
    data["code"] = data.code.mask((data.g == "c") & (data.code == 2), 3).mask(data.index == 0, 2)
    p = om.ordinal(
        "code ~ x + g", data.assign(g=data.g.mask(data.index < 40, "c"))
    ).proportional_odds()
    assert p.set_index("term").p["g"] < 1e-3 < p.set_index("term").p["x"]


def test_separation_is_named_and_has_a_one_sided_interval():
    data = DATA.assign(rare=(DATA.code == 3) & (DATA.index % 9 == 0))
    with pytest.warns(om.SeparationWarning, match="rare"):
        fit = om.ordinal("code ~ x + rare", data)
    low, high = fit.table(ci="profile").loc[1, ["low", "high"]]
    assert fit.infinite == ["rare"] and high == np.inf
    held = om.ordinal("code ~ x", data, offset=low * data.rare)
    assert_allclose(2 * (fit.loglik - held.loglik), chi2.ppf(0.95, 1), rtol=1e-5)
    with pytest.warns(om.SeparationWarning):
        assert fit.predict_proba({"x": 0, "rare": True}).iloc[0].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_selection_equals_brute_force(criterion):
    terms = ["x", "z", "g", "w", "ward"]
    subsets = chain.from_iterable(combinations(terms, size) for size in range(6))
    fits = [om.ordinal(f"code ~ {' + '.join(['1', *subset])}", DATA) for subset in subsets]
    choice = om.select(fits[-1], criterion)
    assert choice.proven
    assert_allclose(choice.table.criterion, sorted(getattr(f, criterion) for f in fits)[:5])
    assert np.isfinite(choice.best.table()[["low", "high"]]).all(axis=None)


def test_it_is_ranked_beside_a_multinomial_fit_without_a_test(fit):
    table = om.compare(fit, multinomial := om.logistic(FORMULA, DATA))
    assert_allclose(table.aic, [fit.aic, multinomial.aic])
    assert table.p.isna().all()
    assert om.compare(om.ordinal("grade ~ x", DATA, GRADES), fit).df[1] == 3


def test_validation_scores_rows_by_fits_that_never_saw_them(fit):
    assert_allclose(fit.metrics()["log_loss"], -fit.loglik / 300)
    assert 0 < fit.cross_validate()["log_loss"] - fit.metrics()["log_loss"] < 0.1


def test_the_command_fits_tests_saves_and_reports(fit, tmp_path):
    DATA.to_csv(path := tmp_path / "t.csv", index=False)
    flags = ["--order", ",".join(GRADES), "--proportional-odds", "--json", "--memory", "20kB"]
    flags += ["--save", tmp_path / "m.json", "--report", tmp_path / "r.html"]
    result = CliRunner().invoke(main, ["ordinal", str(path), FORMULA, *map(str, flags)])
    record = json.loads(result.stdout)
    assert_allclose(list(record["thresholds"].values()), fit.thresholds)
    assert_allclose(record["proportional_odds"][0]["p"], fit.proportional_odds().p[0])
    assert_allclose(om.load(tmp_path / "m.json").predict_proba(DATA), fit.predict_proba(DATA))
    assert "Odds ratios at each threshold" in (tmp_path / "r.html").read_text("utf-8")
