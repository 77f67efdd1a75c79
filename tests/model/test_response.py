import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

SLOPE = 0.594084  # from R


@pytest.mark.parametrize(
    "labels",
    [
        (False, True),
        (0, 1),
        (1, 2),
        (-1.5, 2.5),
        ("no", "yes"),
        ("Control", "Case"),
        ("healthy", "CAD"),
    ],
)
def test_the_event_is_the_positive_or_higher_class(small, labels):
    fit = om.logistic("y ~ x", small.assign(y=[labels[code] for code in small["y"]]))
    assert fit.baseline == labels[0]
    assert_allclose(fit.coef["x"], SLOPE, rtol=1e-6)
    assert f"P(y = {labels[1]})" in str(fit)


@pytest.mark.parametrize(
    "choice", [{"baseline": 1}, {"baseline": "1"}, {"event": "0"}, {"event": 0.0}]
)
def test_a_class_is_matched_by_value_or_text(small, choice):
    assert_allclose(om.logistic("y ~ x", small, **choice).coef["x"], -SLOPE, rtol=1e-6)


def test_a_declared_order_sets_the_baseline_and_unused_levels_vanish(small):
    small["k"] = pd.Categorical(small["k"], ["Z", "C", "A", "B"])
    assert om.logistic("k ~ x", small).classes == ["C", "A", "B"]
    assert list(om.linear("x ~ k", small).coef.index) == ["Intercept", "k[T.A]", "k[T.B]"]


def test_another_baseline_changes_coefficients_but_not_probabilities(small):
    first, second = om.logistic("k ~ x", small), om.logistic("k ~ x", small, baseline="B")
    assert_allclose(first.coef.loc["x"], [0.646925, 0.723181], rtol=1e-6)
    assert_allclose(second.coef["C"], first.coef["C"] - first.coef["B"])
    pd.testing.assert_frame_equal(first.predict_proba(small), second.predict_proba(small))


def test_one_class_is_refused_and_missing_values_are_blamed(small):
    with pytest.raises(om.OddsmithError, match="only one class, 0"):
        om.logistic("y ~ x", small.assign(y=0))
    with pytest.raises(
        om.OddsmithError, match=r"4 rows were dropped for missing values in x \(4\)"
    ):
        om.logistic("y ~ x", small.assign(x=small["x"].where(small["y"] == 0)))


@pytest.mark.parametrize("response", ["st_depression", "cholesterol", "age"])
def test_a_continuous_response_is_refused(heart, response):
    with pytest.raises(om.OddsmithError, match=f"'{response}' looks continuous.*linear"):
        om.logistic(f"{response} ~ sex", heart)


def test_counts_without_trials_are_pointed_out(heart):
    assert "pass trials" in " ".join(str(om.logistic("vessels ~ age", heart)).split())


def test_too_many_classes_are_refused():
    with pytest.raises(om.OddsmithError, match="100,000 classes"):
        om.logistic(np.zeros(100_000), [f"c{i}" for i in range(100_000)])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"baseline": "D"}, "'A', 'B', 'C'"), ({"event": "A"}, "one of two classes")],
)
def test_a_wrong_class_is_refused(small, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic("k ~ x", small, **options)


def test_many_uneven_class_numbers_are_classes_but_counts_with_gaps_are_not():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(25), np.geomspace(200, 3, 25).astype(int))
    X = rng.normal(size=(len(y), 1))
    assert om.logistic(X, y).classes == list(range(25))
    with pytest.raises(om.OddsmithError, match="looks continuous"):
        om.logistic(X, np.where(y == 24, 31, y))


@pytest.mark.parametrize(
    ("negative", "positive"),
    [("no cancer", "cancer"), ("Non-case", "Case"), ("nonsmoker", "Smoker"), ("None", "Any")],
)
def test_a_plainly_negative_label_is_the_baseline_unless_ranked(small, negative, positive):
    y = pd.Categorical.from_codes(1 - small["y"], [positive, negative])
    for given, baseline in [(y.astype(str), negative), (y, negative), (y.as_ordered(), positive)]:
        assert om.logistic("y ~ x", small.assign(y=given)).baseline == baseline


def test_a_word_that_merely_starts_with_no_is_not_negative(small):
    y = small["y"].map({0: "east", 1: "north"})
    assert om.logistic("y ~ x", small.assign(y=y)).baseline == "east"


def test_listed_levels_of_a_response_set_its_baseline(small):
    y = small["y"].map({0: "no", 1: "yes"})
    assert om.logistic("C(y, levels=['yes', 'no']) ~ x", small.assign(y=y)).baseline == "yes"
