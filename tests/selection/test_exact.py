from functools import cache
from itertools import combinations, count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.engine.progress import listening
from oddsmith.selection.exact import many_rows, schedule, tree_search
from tests.selection.problems import criterion_of, generate

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.SeparationWarning")

KINDS = ["linear", "binary", "multinomial"]


@cache
def solved(seed, kind):
    case = generate(seed, kind)
    return case.full(), case.all_fits()


def assert_equals_brute_force(full, fits, criterion, top):
    choice = om.select(full, criterion, top=top, time_limit=None)
    truth = np.sort([criterion_of(fit, criterion) for fit in fits])[:top]
    assert choice.proven
    # Columns that are dependent but for float32 rounding cost the fits themselves these digits.
    assert_allclose(choice.table.criterion, truth, atol=1e-5, rtol=0)
    assert_allclose([criterion_of(fit, criterion) for fit in choice.fits], truth, atol=1e-5, rtol=0)
    assert choice.bound == choice.table.criterion[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_the_search_equals_brute_force(seed, kind):
    for criterion, top in [("aic", 1), ("bic", 4), ("aicc", 2)]:
        assert_equals_brute_force(*solved(seed, kind), criterion, top)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("seed", range(10))
def test_the_search_without_a_copy_of_the_rows_equals_brute_force(seed, kind, monkeypatch):
    monkeypatch.setattr("oddsmith.selection.region_loss._MOST_COPIED_CELLS", 0)
    criterion, top = [("bic", 1), ("aicc", 4), ("aic", 3)][seed % 3]
    assert_equals_brute_force(*solved(seed, kind), criterion, top)


def correlated(seed, n, p, linear=False, size=0.4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))
    eta = X @ (rng.normal(size=p) * size * (rng.random(p) < 0.5))
    return X, eta + rng.normal(size=n) if linear else (eta + rng.logistic(size=n) > 0).astype(int)


def all_subsets(fit_model, X, y):
    subsets = (
        list(s) for k in range(1, X.shape[1] + 1) for s in combinations(range(X.shape[1]), k)
    )
    return [fit_model("y ~ 1", {"y": y}), *(fit_model(X[:, subset], y) for subset in subsets)]


def test_many_rows_give_the_same_proof_however_they_are_visited(monkeypatch):
    X, y = correlated(0, 40_000, 5, size=0.015)
    full, fits = om.logistic(X, y), all_subsets(om.logistic, X, y)
    squares = []

    def spy(*arguments):
        squares.append(many_rows.wald_squares(*arguments))
        return squares[-1]

    monkeypatch.setattr(schedule, "wald_squares", spy)
    assert_equals_brute_force(full, fits, "aic", 4)
    assert squares[0] is not None
    monkeypatch.setattr(schedule, "wald_squares", lambda *arguments: None)
    assert_equals_brute_force(full, fits, "bic", 4)


def test_a_file_that_is_streamed_gives_the_same_table(heart, tmp_path):
    heart.to_csv(tmp_path / "heart.csv", index=False)
    formula = "disease ~ age + sex + chest_pain + cholesterol + vessels"
    streamed = om.select(om.logistic(formula, tmp_path / "heart.csv", memory="20kB"), "aic")
    whole = om.select(om.logistic(formula, heart), "aic")
    assert streamed.proven
    pd.testing.assert_frame_equal(streamed.table, whole.table)


@pytest.mark.parametrize("linear", [True, False])
def test_threads_and_passes_do_not_change_a_proof(linear, monkeypatch):
    X, y = correlated(1, 150, 34 if linear else 22, linear, size=0.15)
    fit = (om.linear if linear else om.logistic)(X, y)
    alone = om.select(fit, "aic", top=8, threads=1)
    monkeypatch.setattr(schedule, "_SLICE_SECONDS", 2e-3)
    monkeypatch.setattr(tree_search, "WORK_PER_CALL", 100_000)
    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_HEURISTICS", 1e-9)
    shared = om.select(fit, "aic", top=8, threads=4)
    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_PASSES", 1e-9)
    deepened = om.select(fit, "aic", top=8, threads=2)
    for other in (shared, deepened):
        assert alone.proven and other.proven
        pd.testing.assert_frame_equal(alone.table, other.table, check_exact=True)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that moves only when it is read, so that the machine's speed decides nothing."""
    clock = SimpleNamespace(perf_counter=count(step=4e-4).__next__)
    monkeypatch.setattr(schedule, "time", clock)
    monkeypatch.setattr(tree_search, "time", clock)


def test_an_interrupt_at_any_point_leaves_a_true_gap(monkeypatch, ticking):
    fit = om.logistic(*correlated(2, 120, 20), threads=1)
    truth = om.select(fit, "bic", top=1).best.bic
    monkeypatch.setattr(schedule, "_SLICE_SECONDS", 0)
    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_PASSES", 1e-9)
    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_HEURISTICS", 1e-9)
    monkeypatch.setattr(tree_search, "WORK_PER_CALL", 1)
    for patience in (0, 2, 12, 40):
        reports = []

        def interrupt(activity, fraction_done, reports=reports, patience=patience):
            reports.append(activity)
            if len(reports) == patience + 1:
                raise KeyboardInterrupt

        with listening(interrupt):
            choice = om.select(fit, "bic", top=1)
        assert "gap" in reports[0]
        assert not choice.proven and "interrupted" in choice.summary()
        assert choice.bound <= truth + 1e-9 <= choice.best.bic + 2e-9
        assert choice.gap == pytest.approx(choice.best.bic - choice.bound)


def test_a_last_pass_that_lowers_its_target_leaves_a_true_gap_and_no_proof(monkeypatch, ticking):
    fit = om.logistic(*correlated(2, 120, 20), threads=1)
    truth = om.select(fit, "bic", top=1).best.bic
    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_HEURISTICS", 0)
    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_PASSES", 0)
    monkeypatch.setattr(schedule, "_LAST_SHARES", [1.0])
    choice = om.select(fit, "bic", top=1, time_limit=0.3)
    assert not choice.proven and choice.bound < truth <= choice.best.bic + 1e-9


def test_no_time_still_gives_a_model_and_a_bound(heart):
    fit = om.logistic("disease ~ .", heart)
    choice = om.select(fit, "aic", time_limit=0)
    assert not choice.proven and "time limit" in choice.summary()
    assert choice.bound == pytest.approx(2 - 2 * fit.loglik, abs=1e-4)
    assert choice.best.aic == pytest.approx(fit.aic)


def test_a_search_that_is_cut_short_is_no_worse_than_forward_selection(monkeypatch):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(100, 30))
    fit = om.logistic(X, X[:, :3] @ [2.5, 2.5, 2.5] + rng.logistic(size=100) > 0)
    assert fit.infinite

    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(schedule, "_SECONDS_BEFORE_HEURISTICS", 0)
    monkeypatch.setattr(schedule, "tabu_search", stop)
    choice = om.select(fit, "bic")
    assert not choice.proven
    assert choice.best.bic <= om.select(fit, "bic", method="forward").best.bic + 1e-9
    hurried = om.select(fit, "bic", time_limit=0)
    assert hurried.best.bic <= hurried.best_finite.bic


def test_exact_fits_rank_by_size():
    X = np.random.default_rng(3).integers(-9, 9, (30, 6)).astype(float)
    choice = om.select(om.linear(X, 2 * X[:, 1] - X[:, 4] + 1), "aic", top=3)
    assert choice.proven and choice.bound == -np.inf and choice.gap == 0
    assert choice.table.terms.tolist() == [("x1", "x4"), ("x0", "x1", "x4"), ("x1", "x2", "x4")]
    assert choice.table.weight.tolist() == [1, 0, 0]


def test_criteria_a_hair_apart_are_told_apart_and_true_ties_go_to_the_earlier_term():
    rng = np.random.default_rng(4)
    x, noise = rng.normal(size=(2, 60))
    data = pd.DataFrame({"y": x + noise, "x": x, "better": x + 1e-6 * noise, "twin": 2 * x})
    assert om.select(om.linear("y ~ x + better", data), "bic").table.terms[1] == ("better",)
    with pytest.warns(om.AliasWarning):
        fit = om.linear("y ~ twin + x", data)
    assert om.select(fit, "aic", top=3).table.terms.tolist() == [("twin",), ("x",), ("twin", "x")]
