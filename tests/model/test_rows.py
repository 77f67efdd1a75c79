import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oddsmith as om


def arrays():
    rng = np.random.default_rng(0)
    return rng.normal(size=(500, 3)), rng.integers(2, size=500).astype(float)


@pytest.mark.parametrize("changed", [0, 1], ids=["X", "y"])
@pytest.mark.parametrize("fit", [om.logistic, om.linear])
def test_rows_that_changed_after_the_fit_are_not_reused(fit, changed):
    data = arrays()
    fitted = fit(*data)
    assert len(fitted.predict()) == 500
    data[changed][7] = 1 - data[changed][7]
    with pytest.raises(om.OddsmithError, match="changed since"):
        fitted.predict()


def test_a_change_is_noticed_in_a_column_whose_coefficient_is_zero():
    X, y = arrays()
    # Mirrored rows make the last coefficient of a plain fit zero too.
    X, y = np.vstack([X, X * [1, 1, -1]]), np.tile(y, 2)
    fits = [om.linear(X, y), om.logistic(X, y), om.logistic(X, y, lasso=0.5)]
    fits.append(om.select(fits[1], "bic").best)
    assert all(abs(fit.coef.get("x2", 0)) < 1e-12 and len(fit.predict()) for fit in fits)
    X[7, 2] += 1
    for fit in fits:
        with pytest.raises(om.OddsmithError, match="changed since"):
            fit.cross_validate()


def test_a_change_is_noticed_beside_a_missing_value():
    X, y = arrays()
    X[0, 1] = np.nan
    fit = om.logistic(X, y)
    assert fit.predict().notna().sum() == 499
    X[[3, 4], 1] = X[[4, 3], 1]
    with pytest.raises(om.OddsmithError, match="changed since"):
        fit.predict()


@pytest.mark.parametrize("fit", [om.logistic, om.linear])
def test_badly_conditioned_rows_are_not_taken_for_changed_ones(fit):
    X, y = arrays()
    year = 2_000 + 10 * X[:, 0]
    for columns in np.c_[year, year**2, year**3], 1e9 + X, np.float32(X), X * [1e-9, 1, 1e9]:
        assert len(fit(columns, y, weights=np.full(500, 1e9)).predict()) == 500


def test_a_pickled_fit_predicts_alike_and_holds_no_rows():
    X, y = arrays()
    fit = om.logistic(X, y)
    pickled = pickle.dumps(fit)
    assert len(pickled) < X.nbytes / 2
    assert_array_equal(pickle.loads(pickled).predict_proba(X), fit.predict_proba(X))
    assert str(pickle.loads(pickled)) == str(fit)
    with pytest.raises(om.OddsmithError, match="needs the training rows"):
        pickle.loads(pickled).predict()
