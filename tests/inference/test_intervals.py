import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def test_intervals_equal_those_of_r(heart):
    first = heart.head(1)
    fit = om.logistic("disease ~ age + sex + chest_pain + max_heart_rate", heart)
    assert_allclose(fit.predict_interval(first), [[0.44442645, 0.229940902, 0.681833807]], 1e-7)
    fit = om.linear("max_heart_rate ~ age * sex + chest_pain", heart)
    assert_allclose(fit.predict_interval(first, 0.9), [[148.172516, 140.952769, 155.392264]])
    found = fit.predict_interval(first, 0.9, "prediction")
    assert_allclose(found, [[148.172516, 114.785464, 181.559569]])


def test_a_new_value_under_precision_weights_needs_its_weight(heart):
    precise = {"weights": heart.rest_bp / 100, "weight_kind": "precision"}
    fit = om.linear("max_heart_rate ~ age + sex", heart, **precise)
    found = fit.predict_interval(heart.head(1), kind="prediction", weights=[2])
    assert_allclose(found, [[139.765972, 105.918579, 173.613365]])
    with pytest.raises(om.OddsmithError, match="own weight"):
        fit.predict_interval(kind="prediction")


def test_each_class_has_an_interval_whatever_the_baseline(small):
    new = {"x": [4, 400]}
    found = om.logistic("k ~ x", small).predict_interval(new)
    assert_allclose(found, om.logistic("k ~ x", small, baseline="C").predict_interval(new), 1e-5)
    for label in "ABC":
        estimate, low, high = found[label].iloc[0]
        assert 0 < low < estimate < high < 1
    assert found.iloc[1].between(0, 1).all()


def test_a_saturated_multinomial_has_the_interval_of_each_share(study):
    found = om.logistic("multi ~ g", study).predict_interval()["lo"]
    assert_allclose(found, om.logistic("I(multi == 'lo') ~ g", study).predict_interval(), 1e-7)


def test_rows_with_gaps_keep_their_place(small):
    new = small.assign(x=small.x.where(small.x > 1)).set_axis(list("abcdefgh"))
    found = om.logistic("y ~ x", small).predict_interval(new)
    assert found.index.equals(new.index)
    assert found.isna().all(axis=1).tolist() == [True] + [False] * 7
    assert om.logistic("k ~ x", small).predict_interval(new.head(0)).shape == (0, 9)


def test_rows_that_separation_decides_have_no_interval(small):
    with pytest.warns(om.SeparationWarning):
        found = om.logistic("y ~ z", small).predict_interval(pd.DataFrame({"z": [0, 1]}))
    rest = om.logistic("y ~ 1", small[small.z == 0]).predict_interval().iloc[0]
    assert_allclose(found, [rest, [1, np.nan, np.nan]], rtol=1e-6)


def test_what_has_no_interval_is_refused(small):
    with pytest.raises(om.OddsmithError, match="linear model"):
        om.logistic("y ~ x", small).predict_interval(kind="prediction")
    with pytest.raises(om.OddsmithError, match="penalised"):
        om.logistic("y ~ x", small, ridge=1).predict_interval()


def test_the_weights_of_new_rows_may_be_named(small):
    fit = om.linear("x ~ y", small, weights="w", weight_kind="precision")
    named = fit.predict_interval(small, kind="prediction", weights="w")
    assert_allclose(named, fit.predict_interval(small, kind="prediction", weights=small.w))
