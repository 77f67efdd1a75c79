import pickle

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

import oddsmith as om


def test_nested_logits_get_a_likelihood_ratio_test(small):
    null, slope = om.logistic("y ~ 1", small), om.logistic("y ~ x", small)
    for fits in ([null, slope], [slope, null], pickle.loads(pickle.dumps([null, slope]))):
        table = om.compare(*fits, criterion="bic")
        assert (table.df[1], round(table.p[1], 6)) == (1, 0.104153)
        assert_allclose(table.criterion, [fit.bic for fit in fits])
        assert table.weight.sum() == pytest.approx(1) and np.isnan(table.p[0])


def test_linear_models_get_the_f_tests_of_anova_however_they_are_spelled(heart):
    ours = ["age", "poly(age, 2)", "age + I(age^2) + chest_pain"]
    theirs = ["age", "age + I(age**2)", "age + I(age**2) + chest_pain"]
    table = om.compare(*(om.linear(f"max_heart_rate ~ {terms}", heart) for terms in ours))
    truth = anova_lm(*(smf.ols(f"max_heart_rate ~ {terms}", heart).fit() for terms in theirs))
    assert_allclose(table.statistic, truth.F)
    assert table.df.tolist()[1:] == [1, 3]
    assert table.p[2] == pytest.approx(truth["Pr(>F)"][2])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("disease ~ sex + cholesterol", {}),
        ("disease ~ age + sex", {"cov": "hc3"}),
        ("disease ~ age + sex", {"ridge": 0.1}),
        ("disease ~ age + sex", {"offset": "st_depression"}),
    ],
)
def test_no_test_is_given_where_it_would_be_wrong(formula, options, heart):
    table = om.compare(om.logistic("disease ~ age", heart), om.logistic(formula, heart, **options))
    assert table.p.isna().all() and table.aic.notna().all()


def test_different_rows_are_refused_even_if_they_are_as_many(small):
    small.loc[0, "x"] = np.nan
    with pytest.raises(om.OddsmithError, match="different rows"):
        om.compare(om.logistic("y ~ x", small), om.logistic("y ~ g", small))
    small.loc[1, "w"] = np.nan
    with pytest.raises(om.OddsmithError, match="different rows"):
        om.compare(om.logistic("y ~ x", small), om.logistic("y ~ w", small))


def test_the_same_rows_are_accepted_however_they_were_reached(small):
    small.loc[0, "x"] = np.nan
    complete = small.dropna().reset_index(drop=True)
    fits = om.logistic("y ~ 1", complete, baseline=1), om.logistic("y ~ x", small)
    assert om.compare(*fits).df[1] == 1


def test_different_responses_are_refused(small):
    with pytest.raises(om.OddsmithError, match="responses differ"):
        om.compare(om.linear("x ~ w", small), om.linear("log(x) ~ w", small))
    with pytest.raises(om.OddsmithError, match="responses differ"):
        om.compare(om.logistic("y ~ 1", small), om.logistic("g ~ 1", small))
    with pytest.raises(om.OddsmithError, match="linear and the other logistic"):
        om.compare(om.linear("y ~ x", small), om.logistic("y ~ x", small))


def test_fits_without_a_criterion_are_refused(small):
    with pytest.raises(om.OddsmithError, match=r"Model 2 .* Firth"):
        om.compare(om.logistic("y ~ 1", small), om.logistic("y ~ x", small, firth=True))
