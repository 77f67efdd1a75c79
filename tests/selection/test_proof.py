"""The steps of the proof, each against the true score of every subset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.selection.choosing import checked_request, problem_of
from oddsmith.selection.geometry import Geometry
from oddsmith.selection.scope import Scope
from oddsmith.selection.surfaces import Surface, logit_bowl, whole_surface
from oddsmith.selection.walker import Walker
from tests.selection.enumeration import enumerated

CASES = [(kind, seed) for kind in ("linear", "binary", "multinomial") for seed in (0, 1)]


def index_of(subset):
    return sum(1 << unit for unit in subset)


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_near_ties_are_ranked_as_by_enumeration(kind, seed):
    fit, deviances, k = enumerated(kind, seed)
    for criterion, cost, top in (("aic", 2, 30), ("bic", np.log(fit.n), 1)):
        choice = om.select(fit, criterion, top=top, time_limit=None)
        assert_allclose(choice.table.criterion, np.sort(deviances + cost * k)[:top], rtol=1e-9)


@pytest.mark.parametrize(("kind", "seed"), [*CASES, ("tall", 0), ("tall", 1)])
def test_no_node_is_bounded_above_a_subset_beneath_it(kind, seed):
    fit, deviances, k = enumerated(kind, seed)
    scores, request = deviances + 2 * k, checked_request("aic", "exact", 1, (), None)
    problem = problem_of(fit._model, fit._rows, Scope(fit._model.schema), request)
    cutoff, found, n_nodes = np.sort(scores)[12] + 1e-9, set(), 0
    with steady_arithmetic():
        geometry = Geometry(problem)
        surface = whole_surface(geometry)
        if kind == "tall":
            surface = Surface(geometry, geometry.whole, logit_bowl(geometry, geometry.whole, 1, 9))
        walker = Walker(surface, -np.inf, None)
        while not walker.is_finished:
            walker._stride, n_nodes = 1, n_nodes + 1
            if candidate := walker.walk(cutoff):
                found.add(index_of(candidate.model))
            node = walker._candidate()
            # No subset beneath a node has a lower deviance than the node's own.
            assert node.lowest <= deviances[index_of(node.model)] <= node.highest
    assert found >= set(np.flatnonzero(scores <= cutoff))
    assert n_nodes < len(scores)
