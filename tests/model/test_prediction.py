import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import oddsmith as om


@pytest.mark.parametrize("response", ["disease", "st_slope"])
def test_one_row_equals_that_row_in_a_batch(heart, response):
    fit = om.logistic(
        f"{response} ~ poly(age, 3) * sex + ns(rest_bp, 3) + scale(cholesterol)", heart
    )
    batch = fit.predict_proba(heart)
    assert list(batch) == fit.classes
    pd.testing.assert_frame_equal(fit.predict_proba(heart[5:6]), batch[5:6], rtol=1e-12)
    assert_allclose(fit.predict_proba(heart.iloc[5].to_dict()), batch[5:6], rtol=1e-12)
    pd.testing.assert_frame_equal(fit.predict_proba(), batch)
    assert fit.predict(heart).tolist() == batch.idxmax(axis=1).tolist()


@pytest.mark.parametrize("baseline", [-1, 0, 1])
def test_the_affine_map_gives_the_probabilities(baseline):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 4))
    fit = om.logistic(X, rng.integers(-1, 2, size=90), baseline=baseline)
    A, b = fit.affine()
    assert list(fit.predict_proba(X)) == [-1, 0, 1]
    assert_allclose(softmax(X @ A.T + b, axis=1), fit.predict_proba(X))
    assert fit.predict_proba(X[0]).shape == (1, 3)


def test_missing_in_is_missing_out_with_the_index_kept(small):
    new = small.assign(x=[np.nan, *small["x"][1:]]).set_axis(list("stuvwxyz"))
    fit = om.logistic("y ~ x", small)
    for result in (
        fit.predict_proba(new)[1],
        fit.predict(new),
        om.linear("c ~ x", small).predict(new),
    ):
        assert result.isna().to_dict() == {label: label == "s" for label in "stuvwxyz"}
    assert fit.predict(small[:0]).empty


def test_an_unseen_level_is_an_error_or_on_request_missing(small):
    fit, new = (
        om.logistic("y ~ g + C(z):x", small.assign(z=[0, 0, 0, 1] * 2, x=[1, 2, 1, 2, 2, 1, 1, 2])),
        small.assign(g=list("abqabAba")),
    )
    with pytest.raises(om.OddsmithError, match=r"'g' has 'q' in the row with index 2.*'a', 'b'"):
        fit.predict(new)
    assert fit.predict(new, unseen="nan").isna().tolist() == [at == 2 for at in range(8)]
    with pytest.raises(om.OddsmithError, match="'z' has 5"):
        fit.predict(small.assign(z=5))


def test_the_threshold_moves_the_class_and_a_tie_goes_to_the_baseline(small):
    fit = om.logistic("y ~ x", small)
    assert fit.predict(small, threshold=0.8).tolist() == [0] * 6 + [1] * 2
    assert om.logistic("y ~ 0 + x", small).predict({"x": 0}).tolist() == [0]


def test_an_aliased_fit_predicts_only_what_it_determines(small):
    with pytest.warns(om.AliasWarning):
        fit = om.logistic("y ~ x + x2", small.assign(x2=2 * small["x"]))
    with pytest.warns(om.AliasWarning, match="1 of the rows"):
        found = fit.predict_proba({"x": [2.5, 2.5], "x2": [5, 6]})[1]
    assert_allclose(found, [om.logistic("y ~ x", small).predict_proba({"x": 2.5})[1][0], np.nan])
    assert fit.affine()[0][1, 1] == 0


def test_a_separated_fit_predicts_its_limit_and_has_no_affine_map(small):
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic("y ~ z", small)
        assert_allclose(fit.predict_proba({"z": [0, 1]})[1], [1 / 3, 1])
    with pytest.raises(om.OddsmithError, match="infinite"):
        fit.affine()


def test_an_offset_is_taken_from_the_new_rows(small):
    by_name, by_array = (om.linear("x ~ y", small, offset=given) for given in ("c", small["c"]))
    assert_allclose(by_name.predict(small.assign(c=small["c"] + 1)), by_name.predict(small) + 1)
    assert_allclose(by_array.predict(small, offset=small["c"]), by_name.predict(small))
    with pytest.raises(om.OddsmithError, match="offset was an array"):
        by_array.predict(small)
