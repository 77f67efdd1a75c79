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


def test_a_pickled_fit_predicts_alike_and_holds_no_rows():
    X, y = arrays()
    fit = om.logistic(X, y)
    pickled = pickle.dumps(fit)
    assert len(pickled) < X.nbytes / 2
    assert_array_equal(pickle.loads(pickled).predict_proba(X), fit.predict_proba(X))
    assert str(pickle.loads(pickled)) == str(fit)
    with pytest.raises(om.OddsmithError, match="needs the training rows"):
        pickle.loads(pickled).predict()
