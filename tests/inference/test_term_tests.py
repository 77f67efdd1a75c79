import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


@pytest.mark.parametrize(
    ("model", "response", "cov", "name", "expected"),
    [
        (om.logistic, "disease", "model", "ratio", [15.4275697, 28.597328, 78.367896, 0.08302779]),
        (om.logistic, "disease", "hc3", "Wald", [14.4350012, 25.4382241, 61.94018, 0.10901128]),
        (om.linear, "max_heart_rate", "model", "F", [47.732834, 1.3772493, 14.049434, 0.8267511]),
        (om.linear, "max_heart_rate", "hc3", "Wald", [44.783761, 1.1239258, 13.852678, 0.8799059]),
    ],
)
def test_type_two_tests_equal_those_of_car(heart, model, response, cov, name, expected):
    table = model(f"{response} ~ age * sex + chest_pain", heart, cov=cov).term_tests()
    assert_allclose(table.statistic, expected, rtol=1e-6)
    assert table.df.tolist() == [1, 1, 3, 1]
    assert name in table.attrs["test"]


def test_a_factor_gets_one_test_over_all_classes(study):
    full, rest = om.logistic("multi ~ x + g", study), om.logistic("multi ~ x", study)
    row = full.term_tests().iloc[1]
    assert (row.term, row.df) == ("g", 4)
    assert row.statistic == pytest.approx(2 * (full.loglik - rest.loglik))


@pytest.mark.filterwarnings("ignore::oddsmith.errors.AliasWarning")
def test_terms_that_stand_in_for_each_other_have_nothing_to_test(fit_terms):
    table = fit_terms("u + x + year").term_tests()
    assert table.df[1:].tolist() == [0, 0] and table.p[1:].isna().all()
    assert table.p[0] == pytest.approx(fit_terms("u + x").term_tests().p[0])


def test_the_last_power_of_a_year_is_tested_accurately(fit_terms):
    raw = fit_terms("year + I(year^2) + I(year^3)").term_tests()
    assert raw.p[2] == pytest.approx(fit_terms("x + I(x^2) + I(x^3)").term_tests().p[2], rel=1e-4)


def test_separation_has_a_likelihood_ratio_but_no_wald_test(small):
    with pytest.warns(om.SeparationWarning):
        plain, robust = om.logistic("y ~ z", small), om.logistic("y ~ z", small, cov="hc0")
    assert plain.term_tests().p[0] == pytest.approx(0.0632, abs=1e-4)
    assert np.isnan(robust.term_tests().p[0])


def test_firth_tests_agree_with_its_profile(study):
    fit = om.logistic("binary ~ x + u + g", study, firth=True)
    assert_allclose(fit.term_tests().p[:2], fit.table(ci="profile").p[1:3], rtol=1e-6)


def test_too_few_clusters_leave_a_wide_term_untested(study):
    table = om.linear("value ~ u + poly(x, 4)", study, cluster="g").term_tests()
    assert table.p.isna().tolist() == [False, True]


def test_only_refits_need_the_rows(study):
    linear, logistic = om.linear("value ~ x + g", study), om.logistic("binary ~ x", study)
    assert pickle.loads(pickle.dumps(linear)).term_tests().equals(linear.term_tests())
    with pytest.raises(om.OddsmithError, match="training rows"):
        pickle.loads(pickle.dumps(logistic)).term_tests()


@pytest.mark.parametrize("options", [{}, {"cov": "hc1"}, {"ridge": 0.05}], ids=str)
def test_importance_is_free_of_units(fit_terms, study, options):
    table = fit_terms("shift + x + u + g", **options).importance()
    rescaled = fit_terms("shift + x + u + g", study.assign(x=study.x * 1e4 + 7), **options)
    assert table.term.equals(rescaled.importance().term)
    assert_allclose(table.importance, rescaled.importance().importance, rtol=1e-4)
    assert table.term[3] == "shift" and table.share.sum() == pytest.approx(1)


def test_a_penalised_factor_is_ranked_by_its_whole_contribution(study):
    fit = om.linear("value ~ g", study, ridge=0.1)
    assert fit.importance().importance[0] == pytest.approx(fit.predict().std(ddof=0))


def test_vif_equals_that_of_car(heart):
    fit = om.logistic("disease ~ age + sex + chest_pain + max_heart_rate", heart)
    assert_allclose(fit.vif().gvif, [1.20263853, 1.15978466, 1.11006276, 1.14071828], rtol=1e-7)


def test_an_exact_dependency_inflates_without_bound(fit_terms):
    with pytest.warns(om.AliasWarning):
        table = fit_terms("u + x + year").vif()
    assert_allclose(table.gvif, [fit_terms("u + x").vif().gvif[0], np.inf, np.inf])
