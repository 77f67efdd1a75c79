"""Conditional logits, against statsmodels and brute force."""

from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.stats import chi2
from statsmodels.discrete.conditional_models import ConditionalLogit

import oddsmith as om
from oddsmith.cli.main import main

FORMULA = "case ~ x + z + g"


def study(seed=0):
    """Sets of 2 to 7 with any number of cases, in no order."""
    rng = np.random.default_rng(seed)
    sets = rng.permutation(np.repeat(np.arange(80), rng.integers(2, 8, 80)))
    x, z, g = *rng.normal(size=(2, len(sets))), rng.choice(list("abc"), len(sets))
    age = rng.uniform(20, 80, 80)[sets]
    case = x + 0.8 * (g == "b") + (age - 60) / 20 + rng.logistic(size=len(sets)) > 0
    return pd.DataFrame({"case": case, "x": x, "z": z, "g": g, "age": age, "set": sets})


DATA = study()


def matched(formula, data=DATA, **options):
    return om.logistic(formula, data, matched="set", **options)


@pytest.fixture(scope="module")
def fit():
    return matched(FORMULA)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_the_fit_is_that_of_statsmodels(fit):
    X = np.column_stack([DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])
    peer = ConditionalLogit(DATA.case * 1, X, groups=DATA.set).fit(method="newton", disp=False)
    assert list(fit.coef.index) == ["x", "z", "g[T.b]", "g[T.c]"]
    assert_allclose(fit.coef, peer.params, rtol=1e-6)
    assert_allclose(fit.se, peer.bse, rtol=1e-5)
    assert_allclose([fit.loglik, fit.null_loglik], [peer.llf, peer.model.loglike(np.zeros(4))])
    assert_allclose(fit.bic, 4 * np.log(DATA.case.sum()) - 2 * peer.llf)
    assert_allclose(om.logistic(X, DATA.case, matched=DATA.set).coef, fit.coef)


def test_pairs_with_one_exposure_give_the_ratio_of_the_discordant_pairs():
    exposed = [1, 0] * 12 + [0, 1] * 4 + [1, 1] * 7 + [0, 0] * 5
    pairs = {"case": [1, 0] * 28, "exposed": exposed, "set": np.arange(56) // 2}
    fit = matched("case ~ exposed", pairs)
    assert_allclose([np.exp(fit.coef["exposed"]), fit.se["exposed"] ** 2], [3, 1 / 12 + 1 / 4])


def test_the_summary_counts_idle_sets_and_names_terms_that_are_constant_within_sets(fit):
    idle = (DATA.groupby("set").case.nunique() == 1).sum()
    assert f"in 80 sets. Of these, {idle} carry no information" in " ".join(str(fit).split())
    with pytest.warns(om.AliasWarning, match="'age' is constant within every matched set"):
        wider = matched(FORMULA + " + age")
    assert_allclose(wider.coef.dropna(), fit.coef)


def test_profile_bounds_tests_and_effects_are_those_of_refits(fit):
    for bound in fit.table(ci="profile").loc[0, ["low", "high"]]:
        held = matched(f"case ~ z + g + offset({bound} * x)")
        assert_allclose(2 * (fit.loglik - held.loglik), chi2.ppf(0.95, 1), rtol=1e-5)
    smaller = matched("case ~ x + z")
    assert_allclose(fit.term_tests().statistic[2], 2 * (fit.loglik - smaller.loglik))
    assert_allclose(
        om.compare(smaller, fit).loc[1, ["p", "bic"]].astype(float),
        [fit.term_tests().p[2], fit.bic],
    )
    assert_allclose(
        fit.effect("g", "c", versus="b")["estimate"], fit.coef["g[T.c]"] - fit.coef["g[T.b]"]
    )


@pytest.mark.filterwarnings("ignore::oddsmith.AliasWarning")
def test_selection_equals_brute_force():
    terms = ["x", "z", "g", "I(x * z)"]
    subsets = chain.from_iterable(combinations(terms, size) for size in range(5))
    fits = [matched(f"case ~ {' + '.join(['1', *subset])}") for subset in subsets]
    choice = om.select(fits[-1], "bic")
    assert choice.proven
    assert_allclose(choice.table.criterion, sorted(fit.bic for fit in fits)[:5])


def test_it_predicts_no_risk_and_says_why(fit, tmp_path):
    fit.save(tmp_path / "m.json")
    loaded = om.load(tmp_path / "m.json")
    pd.testing.assert_frame_equal(loaded.table(), fit.table())
    uses = [fit.predict_proba, fit.metrics, fit.cross_validate, fit.marginal_effects, fit.residuals]
    uses += [fit.affine, fit.to_sql, lambda: fit.risks("g"), lambda: loaded.predict(DATA)]
    for use in uses:
        with pytest.raises(om.OddsmithError, match="no absolute risk"):
            use()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"firth": True}, "Matched sets take no"),
        (FORMULA, {"cluster": "g"}, "Matched sets take no"),
        ("g ~ x", {}, "hold cases and controls"),
        ("I(age > 50) ~ x", {}, "No set of 'set' has both"),
    ],
)
def test_what_it_does_not_support_is_refused(formula, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        matched(formula, **options)


def test_it_cannot_be_compared_with_a_plain_fit(fit):
    with pytest.raises(om.OddsmithError, match="cannot be compared"):
        om.compare(fit, om.logistic(FORMULA, DATA))


@pytest.mark.filterwarnings("ignore::oddsmith.SeparationWarning")
def test_a_plain_fit_with_a_term_for_the_sets_is_warned():
    with pytest.warns(om.OddsmithWarning, match="matched="):
        assert "matched=" in str(om.logistic("case ~ x + C(set)", DATA))


def test_the_command_writes_a_report_with_no_calculator(fit, tmp_path):
    DATA.to_csv(path := tmp_path / "t.csv", index=False)
    flags = ["--matched", "set", "--report", str(tmp_path / "r.html"), "--term-tests"]
    result = CliRunner().invoke(main, ["logistic", str(path), FORMULA, *flags])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"{np.exp(fit.coef['x']):.2f}" in page and "no absolute risk" in page
    assert "<input" not in page


def test_the_bootstrap_draws_whole_sets():
    rng = np.random.default_rng(1)
    pairs = pd.DataFrame(rng.normal(size=(80, 3)), columns=["a", "b", "c"])
    pairs = pairs.assign(set=np.arange(80) // 2, y=np.arange(80) % 2)
    pairs["a"] += 0.4 * pairs.y
    rates = om.select(matched("y ~ a + b + c", pairs), "aic").stability(10, seed=2)
    rng, winners = np.random.default_rng(2), []
    for _ in range(10):
        drawn = np.arange(40).repeat(rng.multinomial(40, np.full(40, 1 / 40)))
        sample = pairs.set_index("set").loc[drawn].assign(set=np.arange(80) // 2)
        chosen = om.select(matched("y ~ a + b + c", sample.reset_index(drop=True)), "aic")
        winners.append([name in chosen.best.coef for name in rates.term])
    assert_allclose(rates.rate, np.mean(winners, axis=0))
