import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.inference.predictors import Quantity
from oddsmith.inference.row_groups import group_means, grouped, in_memory, marked_rows
from oddsmith.validation import grouped_diagnostics as diagnostics
from oddsmith.validation import quick_validation as performance


@pytest.mark.parametrize("seed", range(20))
def test_groups_are_never_small_and_never_split_a_tie(seed):
    rng = np.random.default_rng(seed)
    x = rng.exponential(rng.uniform(0.3, 30), rng.integers(10, 400)).round()
    groups = grouped(x, 10, 12)

    assert np.bincount(groups).min() >= 10
    assert pd.Series(groups).groupby(x).nunique().max() == 1
    assert (np.diff(groups[np.argsort(x)]) >= 0).all()


def test_too_few_rows_make_no_group():
    x = np.arange(9.0)
    assert group_means(grouped(x, 10, 5), np.ones(9), x).size == 0


def test_marks_are_few_but_keep_the_rows_that_matter():
    priority = np.zeros(100_000)
    priority[77_777] = 1
    marked = marked_rows(len(priority), priority)
    assert len(marked) <= 3_050 and 77_777 in marked


@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_ranges_are_rounded_away_from_the_extremes(size):
    found = Quantity("x", 1.2345 * size, 987.65 * size, 20.123 * size)
    (low, high), (inner_low, inner_high) = found.outer_range, found.inner_range

    assert low < found.low < inner_low < found.typical < inner_high < found.high < high
    assert all(float(f"{value:.2g}") == value for value in (low, high, inner_low, inner_high))


def test_a_private_roc_curve_has_no_step_of_a_single_row(heart):
    assessment = om.logistic("disease ~ .", heart).evaluate().assessment
    metrics, (coarse,) = diagnostics.roc_curves(assessment, include_rows=False)
    _, (whole,) = diagnostics.roc_curves(assessment, include_rows=True)

    assert np.diff(np.array([160, 137]) @ coarse).min() > 10 - 1e-9
    assert_allclose(np.trapezoid(whole[1], whole[0]), metrics["auc"][0])
    assert_allclose(np.trapezoid(coarse[1], coarse[0]), metrics["auc"][0], atol=0.01)


def test_a_streamed_file_gives_the_sample_that_memory_does(heart, tmp_path):
    path = tmp_path / "many.csv"
    heart.sample(30_000, replace=True, random_state=0).sort_values("chest_pain").to_csv(path)
    fits = [om.logistic("disease ~ age + chest_pain", path, memory=m) for m in (None, "2MB")]
    with pytest.raises(om.OddsmithError, match="streamed"):
        fits[1].influence()

    whole, streamed = (in_memory(fit.trained.rows, 0.2).source.sample(10**6) for fit in fits)

    assert 5_700 < whole.n_rows < 6_300
    assert_allclose(whole.matrix.dense(), streamed.matrix.dense())
    assert_allclose(whole.y, streamed.y)


def test_many_rows_are_sampled_unless_the_event_is_too_rare(monkeypatch):
    monkeypatch.setattr(performance, "_MOST_ROWS", 1_000)
    x = np.random.default_rng(0).logistic(size=(2, 10_000))
    common, rare = (om.logistic(x[0], x.sum(axis=0) > cut) for cut in (0, 6))

    assert (
        900
        < performance.validate_quickly(common.model, common.trained.rows, 0.5, 0).sampled_rows
        < 1_100
    )
    assert performance.validate_quickly(rare.model, rare.trained.rows, 0.5, 0).validated is None
