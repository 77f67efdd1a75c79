"""How the criterion changes around a chosen model: with its size, and with each degree."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from oddsmith.design.expressions import Call, Expression, label
from oddsmith.design.formula import term_label
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.model.fitting import prepare
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.selection import problem as arrays
from oddsmith.selection.choosing import problem_of
from oddsmith.selection.expansion import Expansion
from oddsmith.selection.geometry import Geometry
from oddsmith.selection.problem import Problem
from oddsmith.selection.scope import Scope
from oddsmith.selection.surfaces import whole_surface

_MOST_STEPS = 10


def _search_again(model: Model, rows: Rows) -> tuple[Scope, Problem, arrays.Model]:
    """The scope and the problem that a selected model came from, and its place in them."""
    selected = model.selected
    assert selected is not None
    wide, census = prepare(selected.scope, rows.table, model.options, list(model.census.missing))
    scope = Scope(wide.encoder.schema)
    problem = problem_of(replace(model, census=census), wide, scope, selected.request)
    return scope, problem, scope.model_of(selected.contenders[0].terms)


def _record(scope: Scope, problem: Problem, model: arrays.Model) -> dict[str, object]:
    score = problem.score(model)
    return {
        "terms": tuple(map(term_label, scope.formula_of(model).terms)),
        "k": score.k,
        "rss" if problem.is_linear else "deviance": 2 * score.loss,
        "criterion": score.criterion,
    }


def by_size(model: Model, rows: Rows) -> pd.DataFrame:
    """The winner, and the models reached by up to ten greedy removals or additions."""
    with steady_arithmetic():
        scope, problem, winner = _search_again(model, rows)
        models = [winner]
        if problem.forced != problem.everything:
            centre = Expansion(whole_surface(Geometry(problem)), winner)
            models += [*_walk(centre, is_adding=False), *_walk(centre, is_adding=True)]
        records = [_record(scope, problem, m) | {"chosen": m == winner} for m in models]
    return pd.DataFrame(records).sort_values("k", kind="stable", ignore_index=True)


def _walk(here: Expansion, *, is_adding: bool) -> Iterator[arrays.Model]:
    geometry = here.surface.geometry
    moves_from = geometry.problem.additions if is_adding else geometry.problem.removals
    for _ in range(_MOST_STEPS):
        if not (moves := moves_from(here.model)):
            return
        guesses = [here.guess(move) for move in moves]
        deviances = [here.estimate(guess.value) for guess in guesses]
        at = int(np.argmin(np.add(deviances, [geometry.penalty(move) for move in moves])))
        here = Expansion(here.surface, moves[at], guesses[at])
        yield here.model


def by_degree(model: Model, rows: Rows) -> pd.DataFrame:
    """The winner with each degree of each ladder in turn, from 0 up; no rows if it has none."""
    with steady_arithmetic():
        scope, problem, winner = _search_again(model, rows)
        records = []
        for variable, rungs in _ladders(scope):
            for degree, count in [(0, 0), *((d, at + 1) for at, (d, _) in enumerate(rungs))]:
                units = [unit for _, unit in rungs]
                above = {u for unit in units[count:] for u in (unit, *problem.dependants[unit])}
                other = (winner | set(units[:count])) - above
                about = {"variable": variable, "degree": degree}
                records.append(about | _record(scope, problem, other) | {"chosen": other == winner})
    return pd.DataFrame(records, columns=None if records else ["variable", "degree"])


def _ladders(scope: Scope) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Each ladder's variable, and its degrees with their units, lowest first."""
    rungs: dict[Expression, list[tuple[int, int]]] = {}
    names = {}
    for at, unit in enumerate(scope.units):
        if len(unit.powers) == 1:
            ((base, degree),) = unit.powers.items()
            rungs.setdefault(base, []).append((degree, at))
            names[base] = label(
                base.arguments[0] if unit.degree and isinstance(base, Call) else base
            )
    yield from ((names[base], sorted(found)) for base, found in rungs.items() if len(found) > 1)
