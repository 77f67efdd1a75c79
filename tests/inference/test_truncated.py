import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from oddsmith.inference.truncated import Truncation

RIVALS = 80


def beyond(threshold, z):
    """Statistics that are reported only if their size passes the threshold."""
    ends = np.array([[-np.inf, threshold], [-threshold, np.inf]])
    return Truncation.of([ends - each for each in z], RIVALS)


@pytest.mark.parametrize("df", [np.inf, 7])
def test_with_nothing_cut_off_only_the_bound_widens_the_interval(df):
    cut, law = Truncation.of([np.array([[-np.inf], [np.inf]])], RIVALS), stats.t(df)
    outside = 0.005 / RIVALS / 2
    reach = law.isf(outside + (1 - 2 * outside) * 0.045 / 0.995 / 2)
    assert_allclose(cut.interval(np.array([df]), 0.95).ravel(), [-reach, reach], rtol=1e-6)


@pytest.mark.parametrize("mean", [0, 1, 2.5, -4])
def test_reported_statistics_are_covered(mean):
    z = mean + np.random.default_rng(0).normal(size=200_000)
    z = z[abs(z) > 2.45][:2_000]
    low, high = z + beyond(2.45, z).interval(np.full(len(z), np.inf), 0.95)
    assert 0.935 < np.mean((low < mean) & (mean < high)) < 0.985


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
def test_p_is_the_least_alpha_whose_interval_leaves_out_zero(level):
    z = np.r_[np.linspace(2.01, 6, 40), np.linspace(-6, -2.01, 40)]
    cut, df = beyond(2, z), np.full(len(z), np.inf)
    low, high = z + cut.interval(df, level)
    assert ((cut.p_values(z, df) < 1 - level) == (low * high > 0)).all()


def test_extreme_statistics_keep_their_p_values():
    z = np.array([12.0, 30, 1e6])
    p, plain = beyond(2, z).p_values(z, np.full(3, np.inf)), 2 * stats.norm.sf(z)
    assert (plain[:2] < p[:2]).all() and (p[:2] < 30 * plain[:2]).all() and p[2] == 0


def test_a_joint_test_of_one_constraint_is_the_single_one():
    z = np.array([2.9])
    single = beyond(2, z).p_values(z, np.array([20.0]))[0]
    assert beyond(2, z).joint_p_value(2.9, 2.9**2, 1, 20.0) == pytest.approx(single, rel=1e-5)
