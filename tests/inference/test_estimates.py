from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import oddsmith as om
from oddsmith.inference.estimates import Estimates


def test_each_parameter_has_its_own_degrees_of_freedom(heart):
    df = np.array([np.inf, 4.0, 30.0])
    estimates = replace(Estimates.of(om.logistic("disease ~ age + sex", heart).model), df=df)
    table, both = estimates.table(0.9), estimates.combined(np.array([[0, 1.0, 1.0]]), 0.9)

    assert_allclose(table["p"], 2 * stats.t.sf(abs(table["statistic"]), df))
    assert_allclose(table["high"], table["estimate"] + stats.t.ppf(0.95, df) * table["se"])
    assert_allclose(both["p"], 2 * stats.t.sf(abs(both["statistic"]), 4))


def test_thresholds_follow_the_coefficients(heart):
    plain = Estimates.of(om.logistic("disease ~ age", heart).model)
    root = np.vstack([plain.root, [3.0, 4.0]])
    solution = replace(plain.solution, thresholds=np.array([7.0]), root=root)
    estimates = replace(plain, solution=solution, root=root, df=np.full(3, np.inf))

    assert_allclose([estimates.values[-1], estimates.errors[-1]], [7, 5])
    assert_allclose(estimates.by_predictor(estimates.values), plain.solution.coef)
    assert_allclose(estimates.combined(np.array([[0, 1.0]]))["se"], plain.errors[1])
