"""When a separated model wins, look for a good one whose estimates are all finite."""

import time

import numpy as np

from oddsmith.engine.progress import report_progress
from oddsmith.selection.problem import Problem, Score, ranked

_MOST_SECONDS = 5.0


def best_finite(problem: Problem, winner: Score) -> Score | None:
    """Drop units from the winner until it is finite, then take single moves that stay so."""
    deadline, here = time.perf_counter() + _MOST_SECONDS, winner
    while True:
        moves = problem.removals(here.model)
        if not here.separated:
            moves += problem.additions(here.model)
        report_progress("Looking for a model that is not separated")
        scores = [problem.score(model) for model in moves if time.perf_counter() < deadline]
        finite = ranked(s for s in problem.scored() if not s.separated and s.value < np.inf)
        if here.separated and scores and all(score.separated for score in scores):
            # Shed first the units that carry infinite estimates, then those that matter least.
            here = min(scores, key=lambda score: (score.n_infinite, score.value))
        elif finite and finite[0] is not here:
            here = finite[0]
        else:
            return finite[0] if finite else None
