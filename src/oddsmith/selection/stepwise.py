"""Stepwise search, with the moves of R's `stepAIC`.

Each step takes the best move, but fits only those that bounds cannot tell apart.
"""

import time

import numpy as np

from oddsmith.engine.progress import report_progress
from oddsmith.model.selected import CRITERIA
from oddsmith.selection.expansion import Expansion
from oddsmith.selection.geometry import Geometry
from oddsmith.selection.outcome import Outcome
from oddsmith.selection.problem import Model, Problem, ranked, tie_width
from oddsmith.selection.surfaces import whole_surface

# On large data, a logit's moves are trusted this far on their estimates alone:
_LARGE_WORK = 1e9  # rows times coefficients squared
_PLAIN_GAIN = 30.0  # the best move is taken at once if it lowers the criterion by this much
_DOUBT = 1.5  # and a move is passed over if it would lose with an effect this many times better


def search_stepwise(problem: Problem, *, method: str, top: int, time_limit: float) -> Outcome:
    """Walk "backward", "forward" or "both" ways until no move lowers the criterion."""
    deadline, geometry = time.perf_counter() + time_limit, Geometry(problem)
    surface = whole_surface(geometry)
    model = problem.forced if method == "forward" else problem.everything
    stopped_by, n_steps = None, 0
    met: dict[Model, float] = {}  # estimates of the criterion
    try:
        here: Expansion | None = Expansion(surface, model)
        while here is not None:
            model = here.model
            met[model] = _criterion(here)
            n_steps += 1
            if time.perf_counter() > deadline:
                stopped_by = "time limit"
                break
            report_progress(f"Step {n_steps}: {CRITERIA[problem.criterion]} {met[model]:,.2f}")
            here = _step(here, method, met)
    except KeyboardInterrupt:
        stopped_by = "interrupt"

    last = problem.score(model)
    others = sorted((other for other in met if other != model), key=met.__getitem__)[: top - 1]
    # A walk that was cut short, or that goes one way only, may have seen better than its end.
    scores = [
        s for s in ranked(map(problem.score, others)) if last.value - 1e-7 <= s.value < np.inf
    ]
    full = problem.score(problem.everything)
    bound = float(problem.deviance(2 * full.loss)) + geometry.penalty(problem.forced)
    best = [last, *scores] if last.value < np.inf else []
    return Outcome(best, False, min(bound, last.value), stopped_by)


def _criterion(here: Expansion) -> float:
    geometry = here.surface.geometry
    if here.is_rough or here.highest - here.lowest < 1:
        return here.estimate(here.value) + geometry.penalty(here.model)
    return geometry.problem.score(here.model).value


def _step(here: Expansion, method: str, met: dict[Model, float]) -> Expansion | None:
    surface, model = here.surface, here.model
    geometry, problem = surface.geometry, surface.geometry.problem
    removals = [] if method == "forward" else problem.removals(model)
    additions = [] if method == "backward" else problem.additions(model)
    # As in R, the last unit that adds no rank goes first, and such a unit is never added.
    idle = [other for other in removals if geometry.rank(other) == geometry.rank(model)]
    if idle:
        return Expansion(surface, idle[-1], here.guess(idle[-1]))
    moves = [
        other for other in removals + additions if geometry.rank(other) != geometry.rank(model)
    ]
    own_penalty = geometry.penalty(model)
    if own_penalty < np.inf:
        moves = [other for other in moves if geometry.penalty(other) < np.inf]
    if not moves:
        return None
    guesses = [here.guess(other) for other in moves]
    deviances = np.array([here.estimate(guess.value) for guess in guesses])
    penalties = np.array([geometry.penalty(other) for other in moves])
    if penalties.min() == np.inf:  # too many parameters for AICc, so shed the least useful
        at = int(deviances.argmin())
        return Expansion(surface, moves[at], guesses[at]) if removals else None
    estimates = deviances + penalties
    met.update(zip(moves, estimates, strict=True))

    own, leader = here.estimate(here.value), int(estimates.argmin())
    is_large = not surface.is_exact and problem.source.n_rows * surface.size**2 > _LARGE_WORK
    gain = own + own_penalty - estimates[leader]
    if is_large and gain > _PLAIN_GAIN and guesses[leader].error < 1:
        rough = Expansion(surface, moves[leader], guesses[leader], is_rough=True)
        if abs(rough.highest - deviances[leader]) < gain / 10:
            return rough
    if here.is_rough:
        return _step(Expansion(surface, model, here.guess(model)), method, met)

    # Staying is the first option, so it wins ties; then come the moves, in R's order.
    options, floors = [model, *moves], np.full(len(moves) + 1, np.inf)
    floors[0], ceiling = here.lowest + own_penalty, here.highest + own_penalty
    ahead = None
    if estimates[leader] < ceiling:
        ahead = Expansion(surface, moves[leader], guesses[leader])
        floors[leader + 1] = ahead.lowest + penalties[leader]
        ceiling = min(ceiling, ahead.highest + penalties[leader])
    is_rival = np.isinf(floors[1:])
    if is_large:
        hopes = own + np.minimum((deviances - own) * _DOUBT, (deviances - own) / _DOUBT)
        is_rival &= (hopes + penalties <= ceiling) | np.isinf([guess.error for guess in guesses])
    rivals = np.flatnonzero(is_rival)
    floors[rivals + 1] = here.floors([guesses[at] for at in rivals]) + penalties[rivals]

    chosen = _lowest(problem, options, floors, ceiling)
    if chosen == 0:
        return None
    if ahead is not None and chosen == leader + 1:
        return ahead
    return Expansion(surface, options[chosen], guesses[chosen - 1])


def _lowest(problem: Problem, options: list[Model], floors: np.ndarray, ceiling: float) -> int:
    """The first of the options with the lowest criterion, which is known to be under `ceiling`."""
    contenders = [at for at in np.argsort(floors).tolist() if floors[at] <= ceiling]
    if len(contenders) == 1:
        return contenders[0]
    values = np.full(len(options), np.inf)
    for at in contenders:
        if floors[at] <= values.min():
            values[at] = problem.score(options[at]).value
    return int((values <= values.min() + tie_width(values.min())).argmax())
