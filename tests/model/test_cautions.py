"""What a fit says of doubtful data, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def noise(n=150, p=8):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, p))).add_prefix("noise")


def separation_warning(data, fit_model=om.logistic, formula="y ~ .", **options):
    with pytest.warns(om.SeparationWarning) as caught:
        fit = fit_model(formula, data, **options)
    (message,) = (str(each.message) for each in caught)
    assert message in " ".join(fit.summary().split())
    return fit, message


@pytest.mark.parametrize("n", [60, 3_000])
@pytest.mark.parametrize(
    ("fit_model", "cuts"),
    [(om.logistic, [0]), (om.logistic, [-0.4, 0.4]), (om.ordinal, [-0.4, 0.4])],
)
def test_a_column_that_settles_the_outcome_is_named_alone(fit_model, cuts, n, tmp_path):
    data = noise(n).rename(columns={"noise5": "grams"})
    data = data.assign(y=np.digitize(data.grams, cuts), grams=3e6 + 700 * data.grams)
    fit, message = separation_warning(data, fit_model)
    assert "'grams' does this alone, so it may leak" in message and "noise" not in message
    fit.save(tmp_path / "model.json")
    assert message in " ".join(om.load(tmp_path / "model.json").summary().split())


@pytest.mark.parametrize("n", [150, 3_000])
def test_the_fewest_terms_that_settle_it_together_are_named(n):
    data = noise(n).rename(columns={"noise2": "a", "noise6": "b"})
    _, message = separation_warning(data.assign(y=data.a + 0.5 * data.b > 0))
    assert "by 'a', 'b', so" in message and "leak" not in message


def test_each_cause_of_partial_separation_is_named_by_its_level():
    data = noise(p=2).assign(g=list("abc") * 50, y=np.arange(150) % 2, rare=np.arange(150) == 0)
    data.loc[data.g == "c", "y"] = 1
    assert "by 'g[T.c]', 'rare" in separation_warning(data)[1]
    assert "'g' does this alone" in separation_warning(data.drop(columns="rare"))[1]


def test_under_five_events_for_each_coefficient_get_a_note():
    def has_note(events, **options):
        data = noise(p=3).assign(y=np.arange(150) < events)
        return "few events" in om.logistic("y ~ .", data, **options).summary()

    assert has_note(14) and has_note(136) and not has_note(15)
    assert not has_note(14, ridge=0.1) and not has_note(14, weights=np.full(150, 2))
    assert has_note(14, weights=np.full(150, 900.0), weight_kind="sampling")
    assert "few events" not in om.linear("noise0 ~ .", noise(12)).summary()


@pytest.mark.parametrize("options", [{}, {"cov": "hc1"}, {"ridge": 0.1}], ids=str)
@pytest.mark.parametrize("column", ["age", "cholesterol"])
def test_extreme_units_give_the_same_answer_or_are_refused_by_name(heart, column, options):
    def predicted(scale):
        fit = om.linear(
            "cholesterol ~ sex + age", heart.assign(**{column: heart[column] * scale}), **options
        )
        return fit.r_squared, *fit.table().statistic

    for scale in (1e-130, 1e130):
        assert_allclose(predicted(scale), predicted(1), rtol=1e-6)
    for scale in (1e-300, 1e-160, 1e160, 1e300):
        with pytest.raises(om.OddsmithError, match=f"'{column}' are too (large|small)"):
            predicted(scale)


def test_extreme_units_are_found_in_arrays_and_in_combination(heart):
    X = heart[["age", "rest_bp"]].to_numpy(float)
    for scale in (1e-160, 1e160):
        with pytest.raises(om.OddsmithError, match="'x1' are too"):
            om.logistic(X * [1, scale], heart.disease)
    with pytest.raises(om.OddsmithError, match="Change its units"):
        om.linear(X * 1e-100, heart.cholesterol * 1e100)
