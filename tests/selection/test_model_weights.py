import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import oddsmith as om
from oddsmith.selection import model_weights
from tests.selection.enumeration import enumerated
from tests.selection.problems import criterion_of, generate
from tests.selection.test_exact import all_subsets, correlated

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.SeparationWarning")


def assert_weighs_as(choice, scores):
    total = np.logaddexp.reduce(-np.array(scores) / 2)
    expected = np.exp(-choice.table.criterion / 2 - total)
    assert_allclose(choice.table.weight, expected, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("kind", ["linear", "binary", "multinomial"])
def test_a_weight_is_a_share_among_all_models(kind):
    fit, deviances, k = enumerated(kind, 0)
    for criterion, cost, method in [("aic", 2, "exact"), ("bic", np.log(fit.n), "forward")]:
        assert_weighs_as(om.select(fit, criterion, top=3, method=method), deviances + cost * k)
    assert om.select(fit, "aic", top=1).table.weight[0] == pytest.approx(
        softmax(-deviances / 2 - k).max(), rel=0.01
    )


@pytest.mark.parametrize("seed", range(6))
def test_aliased_and_separated_models_have_their_shares(seed):
    case = generate(seed, "binary")
    scores = [criterion_of(fit, "aicc") for fit in case.all_fits()]
    assert_weighs_as(om.select(case.full(), "aicc", top=2), scores)


def test_many_rows_are_weighed_by_their_quadratic():
    X, y = correlated(0, 40_000, 5, size=0.015)
    scores = [fit.aic for fit in all_subsets(om.logistic, X, y)]
    assert_weighs_as(om.select(om.logistic(X, y), "aic"), scores)


def test_weights_wait_until_they_are_read_and_are_blank_past_the_budget(heart, monkeypatch):
    choice = om.select(om.logistic("disease ~ .", heart), "aic")
    monkeypatch.setattr(model_weights, "_MOST_CALLS", 3)
    assert choice.table.weight.isna().all() and "Weight" not in choice.summary().split("\n")[3]
    assert_allclose(choice.predict_proba(heart.dropna()).sum(axis=1), 1)
