"""How the criterion changes around a chosen model: with its size, and with each degree."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from oddsmith.design.expressions import Call, Expression, label
from oddsmith.design.formula import term_label
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.model.imputation.filled_fits import prepare_again
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.selection.choosing import space_of
from oddsmith.selection.expansion import Expansion, expand
from oddsmith.selection.region_loss import RegionLoss
from oddsmith.selection.scope import Scope
from oddsmith.selection.search_space import SearchSpace, Subset, SubsetFit, subset_of
from oddsmith.selection.spans import ColumnSpans

_MOST_STEPS = 10


def search_again(model: Model, rows: Rows) -> tuple[Scope, SearchSpace, Subset, Rows]:
    """The scope and space that a selected model came from, its place in them, and their rows."""
    selected = model.selected
    assert selected is not None
    wide, census = prepare_again(model, rows, selected.scope)
    scope = Scope(wide.encoder.schema)
    space = space_of(replace(model, census=census), wide, scope, selected.request)
    return scope, space, scope.model_of(selected.contenders[0].terms), wide.stacked


def _record(model: Model, scope: Scope, fit: SubsetFit) -> dict[str, object]:
    return {
        "terms": tuple(map(term_label, scope.formula_of(fit.subset).terms)),
        "k": fit.k,
        model.response.misfit_name.lower(): 2 * fit.loss,
        "criterion": fit.criterion,
    }


def by_size(model: Model, rows: Rows) -> pd.DataFrame:
    """The winner, and the models reached by up to ten greedy removals or additions."""
    with steady_arithmetic():
        scope, space, winner, _ = search_again(model, rows)
        subsets = [winner]
        if space.forced != space.everything:
            centre = expand(RegionLoss.whole(ColumnSpans(space)), winner)
            subsets += [
                *_greedy_path(centre, is_adding=False),
                *_greedy_path(centre, is_adding=True),
            ]
        records = [_record(model, scope, space.fit(s)) | {"chosen": s == winner} for s in subsets]
    return pd.DataFrame(records).sort_values("k", kind="stable", ignore_index=True)


def _greedy_path(here: Expansion, *, is_adding: bool) -> Iterator[Subset]:
    spans = here.loss.spans
    for _ in range(_MOST_STEPS):
        moves = spans.space.neighbours(here.subset, removing=not is_adding, adding=is_adding)
        if len(moves) == 0:
            return
        minima = here.estimate(moves)
        at = int(np.argmin(minima.deviances + spans.penalties(moves)))
        here = expand(here.loss, subset_of(moves[at]), minima.start(at))
        yield here.subset


def by_degree(model: Model, rows: Rows) -> pd.DataFrame:
    """The winner with each degree of each ladder in turn, from 0 up; no rows if it has none."""
    with steady_arithmetic():
        scope, space, winner, _ = search_again(model, rows)
        records = []
        for variable, rungs in _ladders(scope):
            for degree, count in [(0, 0), *((d, at + 1) for at, (d, _) in enumerate(rungs))]:
                units = [unit for _, unit in rungs]
                above = {u for unit in units[count:] for u in (unit, *space.dependants[unit])}
                other = (winner | set(units[:count])) - above
                about = {"variable": variable, "degree": degree}
                record = about | _record(model, scope, space.fit(other))
                records.append(record | {"chosen": other == winner})
    return pd.DataFrame(records, columns=None if records else ["variable", "degree"])


def _ladders(scope: Scope) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Each ladder's variable, and its degrees with their units, lowest first."""
    rungs: dict[Expression, list[tuple[int, int]]] = {}
    names = {}
    for at, unit in enumerate(scope.units):
        (base, degree), *others = unit.powers.items()
        if not others and not (isinstance(base, Call) and base.function == "ns"):
            rungs.setdefault(base, []).append((degree, at))
            names[base] = label(
                base.arguments[0] if unit.degree and isinstance(base, Call) else base
            )
    yield from ((names[base], sorted(found)) for base, found in rungs.items() if len(found) > 1)
