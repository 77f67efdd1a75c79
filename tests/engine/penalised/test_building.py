import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import block_diag

import oddsmith as om
from oddsmith.engine.solvers.penalised import hessians, planning, solver


def groups_of(links):
    return sorted(np.flatnonzero(mask).tolist() for mask in hessians.close_groups(links))


def test_classes_that_are_confused_only_with_each_other_form_one_group():
    links = block_diag(np.ones((3, 3)), np.ones((5, 5)), np.ones((4, 4))) + 1e-3
    # To move the third group is to move the other two back, so it needs no block.
    assert groups_of(links) == [[0, 1, 2], [8, 9, 10, 11]]
    assert groups_of(np.ones((12, 12))) == groups_of(np.eye(12)) == []


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(planning, "pass_cost", lambda _: 0.011)
    monkeypatch.setattr(planning, "WIDEST", 100)


@pytest.fixture(scope="module")
def two_families():
    """Eight classes in two far families, and a column that is all but always zero."""
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=6_000)
    centres = 0.2 * rng.normal(size=(8, 40)) + rng.normal(size=(2, 40)).repeat(4, axis=0)
    X = centres[y] + rng.normal(size=(6_000, 40))
    X[3:, 0] = 0
    return X, y, om.logistic(X, y, ridge=1e-5).predict_proba(X)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_damped_blocks_for_groups_reach_the_minimum(storage, two_families, as_if_large):
    X, y, expected = two_families
    fit = om.logistic(storage(X), y, ridge=1e-5)
    assert_allclose(fit.predict_proba(X), expected, atol=0.005)


def test_blocks_for_groups_save_steps(two_families, as_if_large, monkeypatch):
    def steps():
        return om.logistic(*two_families[:2], ridge=1e-5).model.penalised.iterations

    with_groups = steps()
    monkeypatch.setattr(hessians, "close_groups", lambda _: [])
    assert with_groups < 0.8 * steps()


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray])
@pytest.mark.parametrize("penalty", [{"lasso": "bic"}, {"ridge": "cv"}], ids=str)
def test_looking_ahead_gives_the_same_path_in_fewer_passes(penalty, storage, simulate, monkeypatch):
    X, y = simulate(8_000, 30, 2)
    expected, passes = om.logistic(X, y, **penalty).penalty_path(), []
    evaluate = solver.loss_and_gradient
    monkeypatch.setattr(planning, "pass_cost", lambda _: 0.011)
    monkeypatch.setattr(solver, "loss_and_gradient", lambda *a: passes.append(0) or evaluate(*a))

    path, ahead = om.logistic(storage(X), y, **penalty).penalty_path(), len(passes)
    monkeypatch.setattr(solver.PenalisedSolver, "look_ahead", lambda *_: None)
    om.logistic(storage(X), y, **penalty)

    assert_allclose(path.iloc[:, 2], expected.iloc[:, 2], rtol=1e-4)  # the scores
    assert ahead < len(passes) - ahead
