"""Intervals that allow for the search."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import oddsmith as om
from oddsmith.cli.main import main
from oddsmith.selection import along_line
from oddsmith.selection.chosen_quadratic import quadratic_of

SAVED = Path(__file__).parent.parent / "io" / "saved"
FORMULA = "disease ~ age + sex + chest_pain + rest_bp + cholesterol + max_heart_rate"
BOUNDS = ["p", "low", "high"]


def correlated(seed, n=60, p=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 1.2 * rng.normal(size=(n, 1))
    table = pd.DataFrame(X).add_prefix("v").assign(g=rng.choice(list("abc"), n))
    return table.assign(y=0.3 * X[:, 0] + 0.2 * X[:, 1] + (table.g == "a") + rng.normal(size=n))


def text(fit, **options):
    return " ".join(fit.summary(**options).split())


@pytest.mark.parametrize(
    ("formula", "criterion", "keep"),
    [
        ("y ~ v0 + v1 + v2 + v3 + g", "aic", ()),
        ("y ~ v0 * g + v1 + I(v1^2) + v2", "aicc", "v2"),
        ("y ~ 0 + v0 + v1 + v2 + g", "bic", ()),
    ],
)
def test_the_stretches_are_where_the_real_search_keeps_the_term(formula, criterion, keep):
    """A linear model's quadratic is exact, and its line is a change of the response."""
    data = correlated(1)
    best = om.select(om.linear(formula, data), criterion, keep=keep).best
    estimates, schema = best.analysis().estimates, best.model.schema
    X, z = best.trained.rows.source.sample(len(data)).matrix.dense(), estimates.table().statistic
    outcomes = set()
    for term, (at, *_) in schema.term_columns.items():
        if not estimates.search.was_chosen[at]:
            continue
        direction, sign = estimates.root @ estimates.root[at] / estimates.errors[at], np.sign(z[at])
        concerns = np.arange(len(z)) == at
        cut = estimates.search.truncation(direction[None], concerns[None], np.array([sign]))
        for step in -sign * np.linspace(0.2, abs(z[at]) + 3, 9):
            moved = data.assign(y=data.y + step * X @ direction)
            winner = om.select(om.linear(formula, moved), criterion, keep=keep, top=1).best
            holds = ((cut.ends[0] < step) & (step < cut.ends[1])).any()
            assert holds == (term in winner.model.schema.formula.terms), (term, step)
            outcomes.add(holds)
    assert outcomes == {True, False}


def test_a_logit_drops_a_term_where_its_quadratic_says(heart):
    best = om.select(om.logistic("disease ~ cholesterol", heart), "aic").best
    z = best.table().statistic[1]
    direction = best.cov.to_numpy()[1] / best.se.iloc[1]
    search = best.analysis().estimates.search
    cut = search.truncation(direction[None], np.array([[False, True]]), np.ones(1))
    assert_allclose(np.sort(cut.ends.ravel())[1:3] + z, [-(2**0.5), 2**0.5], atol=1e-3)


def test_the_quicker_search_agrees_with_the_whole_one(monkeypatch):
    full = om.linear("y ~ .", correlated(2, n=150, p=12))
    whole = om.select(full, "aic").best.table()
    monkeypatch.setattr(along_line, "_MOST_UNITS_IN_FULL", 0)
    quick = om.select(full, "aic").best.table()
    assert (abs(quick.low - whole.low) + abs(quick.high - whole.high) < 0.2 * whole.se).all()


def test_only_the_intervals_and_p_values_of_chosen_terms_change(heart):
    best = om.select(om.logistic(FORMULA, heart), "aic", keep="age").best
    ours, plain = (best.table(ci=ci).set_index("term") for ci in (None, "wald"))
    assert_frame_equal(ours.drop(columns=BOUNDS), plain.drop(columns=BOUNDS))
    assert_frame_equal(ours.loc[["Intercept", "age"]], plain.loc[["Intercept", "age"]])
    assert ours.low["rest_bp"] < plain.low["rest_bp"] - 0.3 * plain.se["rest_bp"]
    assert "selective, allowing for the search" in text(best)
    assert all("ignoring the search" in text(best, ci=ci) for ci in ("wald", "profile"))


def test_every_output_gives_one_coefficient_the_same_interval():
    best = om.select(om.linear("y ~ v0 + v1 + v2 + g", correlated(1)), "aic").best
    table = best.table().set_index("term").drop("Intercept")
    assert_allclose(best.contrast(list(table.index))[BOUNDS], table[BOUNDS], rtol=1e-6)
    assert_allclose(
        best.marginal_effects().set_index("term").loc[table.index, BOUNDS], table[BOUNDS], rtol=1e-6
    )
    tests, plain = (best.term_tests(ci).set_index("term") for ci in (None, "wald"))
    assert tests.p["v0"] == pytest.approx(table.p["v0"])
    assert best.wald_test("v0").p == pytest.approx(table.p["v0"])
    assert tests.statistic.equals(plain.statistic) and (tests.p > plain.p).all()
    assert "allows for the search" in tests.attrs["test"] and "ignores" in plain.attrs["test"]


def test_a_chosen_factor_of_noise_is_seldom_significant():
    rng, p = np.random.default_rng(0), []
    g, x = np.tile(list("abcd"), 10), rng.normal(size=40)
    X = np.column_stack([np.ones(40), x, *(g == level for level in "bcd")])
    while len(p) < 60:
        y = x + rng.normal(size=40)
        without, within = (np.linalg.lstsq(X[:, :count], y)[1][0] for count in (2, 5))
        if 40 * np.log(without / within) > 6:  # AIC keeps g
            best = om.select(om.linear("y ~ x + g", {"x": x, "g": g, "y": y}), "aic").best
            p.append(best.term_tests().p[1])
    assert np.mean(np.array(p) < 0.1) < 0.2 and 0.4 < np.mean(p) < 0.65


def test_a_near_tie_over_an_interaction_leaves_a_clear_mean_effect_clear(heart):
    best = om.select(om.logistic("disease ~ . + sex:rest_bp", heart), "aic", keep="age").best
    assert "sex:rest_bp" in best.formula
    assert best.marginal_effects().set_index("term").low["sex[T.male]"] > 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("poly(age, 3)", "age + I(age^2) + I(age^3)"),
        ("poly(age, 3)", "I(age + 2000) + I((age + 2000)^2) + I((age + 2000)^3)"),
    ],
)
def test_the_coding_of_a_curve_does_not_matter(heart, one, other):
    formulas = (f"cholesterol ~ sex + {curve}" for curve in (one, other))
    a, b = (om.select(om.linear(formula, heart), "aic").best.table() for formula in formulas)
    assert_allclose(np.sort(a.p[1:]), np.sort(b.p[1:]), rtol=1e-3)


def test_a_copy_of_a_column_casts_no_doubt_on_it(heart):
    heart["copy"] = 2 * heart.max_heart_rate
    with pytest.warns(om.AliasWarning):
        twice = om.logistic("disease ~ max_heart_rate + copy", heart)
    once = om.logistic("disease ~ max_heart_rate", heart)
    a, b = (om.select(fit, "bic").best.table() for fit in (once, twice))
    # The copy is the nearest rival, so real fits no longer correct the quadratic.
    assert_allclose(a[["low", "high"]], b[["low", "high"]], rtol=5e-3)


def test_a_separated_winner_has_intervals_for_its_finite_terms(heart):
    heart["sure"] = (heart.disease == "yes") & (heart.index % 5 == 0)
    with pytest.warns(om.SeparationWarning):
        best = om.select(om.logistic(FORMULA + " + sure", heart), "aic").best
    ours, plain = best.table(), best.table(ci="wald")
    assert ours.low.isna().equals(plain.low.isna()) and ours.low.isna().sum() == 1
    assert ((ours.high - ours.low) / (plain.high - plain.low)).median() < 1.2


def test_weights_give_the_intervals_of_the_repeated_rows():
    data = correlated(3).assign(w=np.tile([1, 2, 3], 20))
    formula, repeated = "y ~ v0 + v1 + v2 + g", data.loc[data.index.repeat(data.w)]
    fits = om.linear(formula, data, weights="w"), om.linear(formula, repeated)
    assert_frame_equal(*(om.select(fit, "bic").best.table() for fit in fits), rtol=1e-5)


def test_a_model_without_rows_keeps_its_intervals_under_any_baseline(heart, tmp_path):
    best = om.select(om.logistic("thallium ~ age + sex + rest_bp + disease", heart), "aic").best
    best.save(tmp_path / "model.json")
    for copy in om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(best)):
        assert_frame_equal(copy.table(0.9), best.table(0.9), check_exact=True)
        restated = (fit.with_baseline("fixed").table() for fit in (copy, best))
        assert_frame_equal(*restated, rtol=1e-5)


def test_a_refit_allows_for_the_search_on_its_fewer_rows(heart):
    X = heart[["rest_bp", "max_heart_rate"]].assign(noise=np.arange(303) % 7).to_numpy(float).copy()
    X[::10, 2] = np.nan
    best = om.select(om.logistic(X, heart.disease), "aic").best
    again = best.refit()
    assert again.n > best.n and (again.table().p > again.table(ci="wald").p)[1:].all()


def test_a_first_release_model_says_that_it_ignores_the_search():
    old = om.load(SAVED / "version-1-selected.json")
    assert_frame_equal(old.table(), old.table(ci="wald"))
    assert "ignoring the search" in text(old)
    with pytest.raises(om.OddsmithError, match="saved without its search"):
        old.table(ci="selective")


def test_changed_rows_are_reported_and_lose_no_model(tmp_path):
    data = correlated(1)
    X = data.filter(like="v").to_numpy().copy()
    best = om.select(om.linear(X, data.y), "aic").best
    X += np.arange(len(X))[:, None]
    with pytest.warns(UserWarning, match="ignore the search"):
        best.save(tmp_path / "model.json")
    assert "ignoring the search" in text(om.load(tmp_path / "model.json"))


def test_a_fit_that_no_search_chose_refuses(heart):
    with pytest.raises(om.OddsmithError, match="none chose the terms"):
        om.logistic(FORMULA, heart).table(ci="selective")


@pytest.mark.parametrize(("formula", "keep"), [("y ~ v4", ()), ("y ~ v0", "v0"), ("y ~ 1", ())])
def test_a_search_that_chose_no_term_changes_nothing(formula, keep, tmp_path):
    data = correlated(0).assign(v4=np.tile([1, -1], 30), y=np.repeat(np.arange(30.0), 2))
    om.select(om.linear(formula, data), "bic", keep=keep).best.save(tmp_path / "model.json")
    best = om.load(tmp_path / "model.json")
    assert_frame_equal(best.table(ci="selective"), best.table(ci="wald"))


def test_the_command_line_gives_the_same_intervals(heart_path):
    command = ["logistic", str(heart_path), FORMULA, "--select", "bic", "--json"]
    record = json.loads(CliRunner().invoke(main, command).stdout)
    expected = om.select(om.logistic(FORMULA, heart_path), "bic").best.table()
    assert record["ci"] == "selective"
    assert_allclose(pd.DataFrame(record["table"])[BOUNDS], expected[BOUNDS])


def test_models_that_the_quadratic_flatters_cast_no_doubt_on_a_clear_term(heart):
    """It puts models without several strong terms ahead of the winner; they are 20 behind."""
    heart = heart.dropna()
    best = om.select(om.logistic("disease ~ .", heart), "bic").best
    ours, plain = (best.table(ci=ci).set_index("term").loc["vessels"] for ci in (None, "wald"))
    assert_allclose(ours[["low", "high"]], plain[["low", "high"]], atol=0.15 * plain.se)
    without = om.select(om.logistic("disease ~ . - vessels", heart), "bic").best
    margins = quadratic_of(best.trained).margins
    assert margins.max() == pytest.approx(without.bic - best.bic, abs=0.1)
