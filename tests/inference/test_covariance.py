import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.model import sandwich as covariance

HEART = "disease ~ age + sex + chest_pain + max_heart_rate"


@pytest.mark.parametrize(("cov", "se"), [("hc0", 0.328018), ("hc1", 0.378763), ("hc3", 0.435563)])
def test_each_kind_differs_outside_linear_models_too(small, cov, se):
    fit = om.logistic("y ~ x", small, cov=cov)
    assert fit.se["x"] == pytest.approx(se, abs=1e-6)
    assert f"robust ({cov.upper()})" in fit.summary()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cov": "hc2"}, [1.81173793, 0.0185292707, 0.346005302]),
        ({"cluster": "rest_bp"}, [1.83722136, 0.021505039, 0.272054931]),
    ],
)
def test_logistic_errors_equal_those_of_sandwich(heart, options, expected):
    assert_allclose(om.logistic(HEART, heart, **options).se[:3], expected, rtol=1e-7)


def test_linear_errors_equal_those_of_sandwich(heart):
    fit = om.linear("max_heart_rate ~ age * sex + chest_pain", heart, cluster="rest_bp")
    assert_allclose(fit.se[:3], [10.1515916, 0.192231999, 15.3861207], rtol=1e-7)
    precise = {"weights": heart.rest_bp / 100, "weight_kind": "precision", "cov": "hc3"}
    fit = om.linear("max_heart_rate ~ age + sex", heart, **precise)
    assert_allclose(fit.se, [7.20577941, 0.128996616, 2.45715837], rtol=1e-7)


@pytest.mark.parametrize("options", [{"cov": "hc1"}, {"cov": "hc2"}, {"cluster": "site"}], ids=str)
def test_frequency_weights_equal_repeated_rows(fit_terms, study, options):
    repeated = study.loc[study.index.repeat(study.repeats)]
    weighted = fit_terms("x + g", weights="repeats", **options)
    assert_allclose(weighted.cov, fit_terms("x + g", repeated, **options).cov, rtol=1e-7)


def test_sampling_weights_treat_each_row_as_a_cluster_whatever_their_scale(fit_terms, study):
    sampling = {"weight_kind": "sampling"}
    fit = fit_terms("x + g", weights="w", **sampling)
    own = fit_terms("x + g", weights=study.w / 8, cluster=study.index, cov="hc0", **sampling)
    assert_allclose(fit.cov, own.cov, rtol=1e-7)


@pytest.mark.parametrize(("cov", "power"), [("hc2", 0.5), ("hc3", 1)])
def test_multinomial_leverage_corrections_follow_their_definition(study, cov, power):
    from scipy.linalg import fractional_matrix_power

    fit = om.logistic("multi ~ x + u", study)
    bread, meat = fit.cov.to_numpy(), 0
    rows = zip(study.itertuples(), fit.predict_proba().to_numpy()[:, 1:], strict=True)
    for row, shares in rows:
        design = np.kron(np.eye(2), [1, row.x, row.u])
        hat = (np.diag(shares) - np.outer(shares, shares)) @ design @ bread @ design.T
        residual = (np.array(["lo", "mid"]) == row.multi) - shares
        score = fractional_matrix_power(np.eye(2) - hat, -power).real @ residual @ design
        meat += np.outer(score, score)
    assert_allclose(om.logistic("multi ~ x + u", study, cov=cov).cov, bread @ meat @ bread, 1e-7)


@pytest.mark.parametrize("options", [{"cov": "hc3"}, {"cluster": "site"}], ids=str)
def test_powers_of_a_year_lose_no_accuracy(fit_terms, options):
    raw = fit_terms("u + year + I(year^2) + I(year^3)", **options)
    tame = fit_terms("u + poly(year, 3)", **options)
    assert_allclose(raw.se.loc["u"], tame.se.loc["u"], rtol=1e-5)
    assert_allclose(raw.predict_interval(), tame.predict_interval(), rtol=1e-4, atol=1e-5)


def test_separation_leaves_the_errors_of_the_other_rows(study):
    data = study.assign(binary=study.binary.where(study.rare == 0, 1))
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic("binary ~ x + rare", data, cov="hc3")
    rest = om.logistic("binary ~ x", data[data.rare == 0], cov="hc3")
    assert_allclose(fit.se, [*rest.se, np.nan], rtol=1e-6)


def test_many_clusters_are_summed_in_several_passes(fit_terms, monkeypatch):
    expected = fit_terms("x + g", cluster="site").cov
    monkeypatch.setattr(covariance, "_CLUSTER_NUMBERS", 30)
    assert_allclose(fit_terms("x + g", cluster="site").cov, expected, rtol=1e-9)


def test_clustered_intervals_allow_for_few_clusters(small):
    fit = om.logistic("y ~ x", small, cluster="c")
    row = fit.table().iloc[1]
    assert (row.high - row.estimate) / row.se == pytest.approx(3.182446)
    assert "clustered by c (4 clusters)" in " ".join(fit.summary().split())


def test_what_has_no_answer_is_refused(small):
    with pytest.raises(om.OddsmithError, match="only one cluster"):
        om.logistic("y ~ x", small, cluster=np.ones(8))
    with pytest.raises(om.OddsmithError, match="not clusters"):
        om.logistic("y ~ x", small, cluster="c", cov="hc3")
    with pytest.raises(om.OddsmithError, match="leverage of 1"):
        om.linear("x ~ I(w == 4)", small, cov="hc3")
