import numpy as np
import pytest

import oddsmith as om
from oddsmith.selection import stepwise
from tests.selection.problems import generate

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.SeparationWarning")


def by_refitting(case, method, criterion):
    """R's stepAIC, with a fit for every move."""
    terms = [] if method == "forward" else list(case.needs)
    order = case.full().formula.split("~ ")[1].split(" + ")
    order = sorted(case.needs, key=lambda term: order.index("ns(d, 3)" if term == "d" else term))
    while True:
        here = case.fit(terms, 0)
        needed = {need for term in terms for need in case.needs[term]}
        drops = [t for t in order if t in terms and t not in needed and method != "forward"]
        adds = [t for t in order if t not in terms and set(case.needs[t]) <= set(terms)]
        moves = [[other for other in terms if other != term] for term in drops]
        moves += [[*terms, term] for term in adds if method != "backward"]
        fits = [case.fit(move, 0) for move in moves]
        idle = [at for at in range(len(drops)) if fits[at].k == here.k]
        values = [getattr(fit, criterion) if fit.k != here.k else np.inf for fit in fits]
        if not idle and min(values, default=np.inf) > getattr(here, criterion) - 1e-7:
            return getattr(here, criterion)
        terms = moves[idle[-1] if idle else np.argmin(np.round(values, 7))]


@pytest.mark.parametrize("kind", ["linear", "binary", "multinomial"])
@pytest.mark.parametrize("seed", range(20, 26))
def test_the_walk_ends_where_refitting_every_move_does(seed, kind):
    case, method = generate(seed, kind, most_terms=6), ["backward", "forward", "both"][seed % 3]
    case.degree, criterion = 0, ["aic", "bic"][seed % 2]
    choice = om.select(case.full(), criterion, method=method)
    assert getattr(choice.best, criterion) == pytest.approx(by_refitting(case, method, criterion))
    assert not choice.proven and choice.bound <= choice.table.criterion[0]
    assert choice.table.delta.round(6).is_monotonic_increasing


@pytest.mark.parametrize("method", ["forward", "backward", "both"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_shortcuts_for_large_data_reach_the_same_table(method, n_classes, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8)) + rng.normal(size=(20_000, 1))
    eta = (X @ [0.5, -0.4, 0.3, 0.2, 0.05, 0, 0, 0])[:, None] * np.arange(n_classes)
    fit = om.logistic(X, (eta + rng.gumbel(size=eta.shape)).argmax(axis=1))
    careful = om.select(fit, "bic", method=method, top=3).table
    monkeypatch.setattr(stepwise, "_LARGE_WORK", 0)
    monkeypatch.setattr("oddsmith.selection.expansion.is_small", lambda *shape: False)
    quick = om.select(fit, "bic", method=method, top=3).table
    assert quick.terms.tolist() == careful.terms.tolist()
    np.testing.assert_allclose(quick.criterion, careful.criterion, atol=1e-6, rtol=0)


def test_a_run_of_moves_that_the_rows_do_not_confirm_is_taken_back(monkeypatch):
    """A rare column that nearly separates has a small Wald statistic, but a large effect."""
    rng, is_rare = np.random.default_rng(0), np.arange(4_000) < 60
    X = np.c_[rng.normal(size=4_000) * ~is_rare, is_rare]
    y = np.where(is_rare, np.arange(4_000) == 0, X[:, 0] + rng.logistic(size=4_000) > 0)
    fit = om.logistic(X, y, weights=np.where(is_rare, 1, 100_000))
    assert (fit.coef.x1 / fit.se.x1) ** 2 < np.log(fit.n) - 2
    monkeypatch.setattr(stepwise, "_LARGE_WORK", 0)
    assert om.select(fit, "bic", method="backward").table.terms[0] == ("x0", "x1")


def test_a_walk_that_runs_out_of_time_says_so(heart):
    with pytest.warns(om.OddsmithWarning, match="time limit"):
        choice = om.select(om.logistic("disease ~ .", heart), "aic", method="forward", time_limit=0)
    assert choice.best.formula == "disease ~ 1"


def test_a_full_model_without_an_aicc_is_walked_down_to_one_that_has():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(10, 8))
    choice = om.select(om.linear(X, 5 * X[:, 2] + rng.normal(size=10)), "aicc", method="backward")
    assert "x2" in choice.table.terms[0] and np.isfinite(choice.table.criterion).all()
