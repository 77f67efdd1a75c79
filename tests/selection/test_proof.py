"""The steps of the proof, each against the true score of every subset."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.conditional import ConditionalLogit
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.families.ordinal import ProportionalOdds
from oddsmith.selection.exact.many_rows import wald_squares
from oddsmith.selection.exact.schedule import search_exactly
from oddsmith.selection.exact.tree_search import Subtree
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.search_space import SearchSpace, ranked, subset_of
from oddsmith.selection.spans import ColumnSpans
from oddsmith.selection.stepwise import search_stepwise
from tests.selection.enumeration import draw, enumerated, members
from tests.selection.problems import space_for

CASES = [(kind, seed) for kind in ("linear", "binary", "multinomial") for seed in (0, 1)]


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_near_ties_are_ranked_as_by_enumeration(kind, seed):
    fit, deviances, k = enumerated(kind, seed)
    for criterion, cost, top in (("aic", 2, 30), ("bic", np.log(fit.n), 1)):
        choice = om.select(fit, criterion, top=top, time_limit=None)
        assert_allclose(choice.table.criterion, np.sort(deviances + cost * k)[:top], rtol=1e-9)


def index_of(marks):
    return marks @ 2 ** np.arange(marks.shape[-1])


@pytest.mark.parametrize(
    ("kind", "seed", "form"),
    [
        *((*case, "native") for case in CASES),
        ("multinomial", 0, "uncached"),
        ("multinomial", 1, "engine"),
        ("tall", 0, "engine"),
        ("tall", 0, "squares"),
        ("tall", 1, "squares"),
    ],
)
def test_no_node_is_bounded_above_a_subset_beneath_it(kind, seed, form, monkeypatch):
    fit, deviances, k = enumerated(kind, seed)
    scores, found, n_nodes = deviances + 2 * k, set(), 0
    cutoff = np.sort(scores)[12] + 1e-9
    if form == "uncached":
        monkeypatch.setattr("oddsmith.engine.native.subset_search._MOST_CACHED", 0)
    with steady_arithmetic():
        spans = ColumnSpans(space_for(fit))
        loss = replace(RegionLoss.whole(spans), may_copy_rows=form != "engine")
        if form == "squares":
            loss = replace(loss, squares=wald_squares(spans, spans.whole, 1, 9))
        assert (loss.lines is None) == (form == "engine")
        assert (loss.squares is not None) == (form == "squares" or kind == "linear")
        tree = Subtree(loss)
        while not tree.is_finished:
            marks, bounds = tree.advance(cutoff, capacity=1, work=1)
            if len(marks):
                found.add(at := index_of(marks[0]))
                assert bounds[0, 0] <= deviances[at] <= bounds[1, 0]
            node, floor = tree.native.node()
            # No subset beneath a node has a lower deviance than the node's own.
            assert loss.deviance(floor) - loss.margin <= deviances[index_of(node)]
            n_nodes += 1
    assert found >= set(np.flatnonzero(scores <= cutoff))
    assert n_nodes < len(scores)


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_surcharges_are_added_to_the_penalty(kind):
    fit, deviances, k = enumerated(kind, 0)
    space = space_for(fit)
    surcharges = np.random.default_rng(0).uniform(0, 0.7, len(space.columns))
    with steady_arithmetic():
        space = replace(space, surcharges=surcharges)
        result = search_exactly(space, top=9, time_limit=np.inf, threads=1)
    truth = np.sort(deviances + 2 * (k + members(len(surcharges)) @ surcharges))
    assert_allclose([fit.score for fit in result.best], truth[:9], rtol=1e-9)


def test_a_family_without_a_kernel_or_a_dual_is_searched_by_fits():
    class Plain(Logit):
        kernel = dual_cells = None

    fit, deviances, k = enumerated("multinomial", 0)
    with steady_arithmetic():
        space = replace(space_for(fit), family=Plain(3))
        result = search_exactly(space, top=3, time_limit=np.inf, threads=1)
    assert_allclose([fit.score for fit in result.best], np.sort(deviances + 2 * k)[:3], rtol=1e-9)
    assert result.proven and len(space.fits()) < len(k)


@pytest.mark.parametrize("is_separated", [False, True])
@pytest.mark.parametrize("family", [ProportionalOdds(3), ConditionalLogit()])
def test_ordered_and_matched_outcomes_are_searched_too(family, is_separated):
    X, y = draw("multinomial", 0)
    is_matched, sets = family.n_thresholds == 0, None
    if is_matched:
        y, sets = (y > 0) * 1, np.arange(len(y)) // 6
    if is_separated:
        X[:, 3] = (y == 0) & (np.arange(len(y)) % 9 == 0)
    matrix = DesignMatrix.of(X, intercept=not is_matched)
    space = SearchSpace(
        MemorySource(Block(matrix, y, sets=sets)),
        family,
        matrix.intercept,
        list(matrix.numeric_at[:, None]),
        [frozenset()] * 7,
        frozenset(),
        "aic",
        len(y),
    )
    with steady_arithmetic():
        exact = search_exactly(space, top=3, time_limit=np.inf, threads=1)
        stepwise = search_stepwise(space, method="both", top=1, time_limit=np.inf).best[0]
        assert len(space.fits()) < 110
        fits = ranked(space.fit(subset_of(marks)) for marks in members(7))
        moves = space.neighbours(stepwise.subset, removing=True, adding=True)
    assert [fit.subset for fit in exact.best] == [fit.subset for fit in fits[:3]]
    assert space.fit(space.everything).separated == is_separated
    k = len(fits[0].subset) + 2 * (not is_matched)
    assert fits[0].score == pytest.approx(2 * k - 2 * fits[0].loglik)
    assert all(space.fit(subset_of(move)).score > stepwise.score for move in moves)
