import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def check(table, **expected):
    for name, values in expected.items():
        assert_allclose(table[name][: len(values)], values, rtol=1e-6, err_msg=name)


def test_binary_influence_equals_that_of_r(heart):
    check(
        om.logistic("disease ~ age + sex + chest_pain + max_heart_rate", heart).influence(),
        hat=[0.0624159409, 0.00759648729],
        cooks=[0.0081140072, 4.47574787e-05],
        pearson=[-0.8943946, 0.20154114],
        standardized=[-1.11971575, 0.283267859],
    )


def test_precision_weights_act_as_in_r(heart):
    precise = {"weights": heart.rest_bp / 100, "weight_kind": "precision"}
    check(
        om.linear("max_heart_rate ~ age + sex", heart, **precise).influence(),
        hat=[0.00898092547, 0.014303633],
        cooks=[0.000792083064, 0.010315953],
        standardized=[0.512066602, -1.46037269],
    )


def test_a_row_of_trials_is_one_observation_as_in_r():
    data = pd.DataFrame({"x": range(5), "s": [0, 2, 3, 7, 6], "t": [6, 8, 5, 9, 6]})
    check(
        om.logistic("s ~ x", data, trials="t").influence(),
        hat=[0.310459353, 0.560173369, 0.298543564, 0.575980816, 0.254842897],
        cooks=[0.102747638, 0.189949485, 0.0218147909, 0.543945918, 0.0523090984],
        deviance=[-0.783247741, 0.351804192, 0.269357971, -0.552318773, 0.668912374],
    )


def test_a_repeated_row_is_described_as_one_of_its_copies(fit_terms, study):
    repeated = fit_terms("x + g", study.loc[study.index.repeat(study.repeats)]).influence()
    found = fit_terms("x + g", weights="repeats").influence()
    pd.testing.assert_frame_equal(found, repeated[~repeated.index.duplicated()], rtol=1e-6)


def test_cooks_distance_measures_the_effect_of_deleting_a_row(fit_terms, study):
    fit = fit_terms("x + u")
    table, size = fit.influence(), fit.coef.size
    assert table.hat.sum() == pytest.approx(size)
    row = table.cooks.idxmax()
    shift = (fit.coef - fit_terms("x + u", study.drop(row)).coef).to_numpy().T.ravel()
    # For a logistic model the distance is that of one Newton step.
    tolerance = 1e-9 if fit_terms.response == "value" else 0.15
    expected = shift @ np.linalg.solve(fit.cov, shift) / size
    assert table.cooks[row] == pytest.approx(expected, rel=tolerance)


def test_residuals_keep_the_index_of_the_rows_used_and_add_up_to_the_deviance(heart):
    fit = om.logistic("thallium ~ age + vessels", heart.set_axis(heart.index + 1000), ridge=0.1)
    table = fit.residuals()
    assert table.index.equals(heart.dropna().index + 1000)
    assert table.observed.tolist() == heart.dropna().thallium.tolist()
    assert (table.deviance**2).sum() == pytest.approx(-2 * fit.loglik)
    with pytest.raises(om.OddsmithError, match="penalised"):
        fit.influence()


def test_rows_that_are_fitted_exactly_raise_no_alarm(small):
    with pytest.warns(om.SeparationWarning):
        table = om.logistic("y ~ z", small).influence()
    assert (table.loc[6:, ["residual", "deviance", "pearson", "hat", "cooks"]] == 0).all(axis=None)
    assert om.linear("x ~ I(w == 4)", small).influence().cooks.isna().tolist().index(True) == 6
