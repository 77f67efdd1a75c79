"""A selected polynomial beside its rivals of lower and higher degree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.design.expressions import columns_in
from oddsmith.design.names import folded
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.fitting import prepare
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.selection.choosing import fit_on_same_rows
from oddsmith.selection.scope import Scope


@dataclass(frozen=True)
class Ladder:
    variable: str  # what is raised to powers
    column: str  # of the data, which that is computed from
    scores: pd.DataFrame  # degree, misfit, aic, bic
    chosen: int
    fits: dict[int, Model]  # by degree: too low, chosen and too high, where there are such


def ladder(model: Model, rows: Rows, by_degree: pd.DataFrame, variable: str | None) -> Ladder:
    """`model` is a search's winner. By default, the first of its polynomials is taken."""
    assert model.selected is not None
    names = {folded(name): name for name in by_degree["variable"]}
    if not names:
        raise OddsmithError("The search chose no degree. Offer it a term such as poly(x, 6).")
    name = next(iter(names.values())) if variable is None else names.get(folded(str(variable)))
    if name is None:
        raise OddsmithError(f"The search chose a degree for {listing(names.values())} only.")
    table = by_degree[by_degree["variable"] == name].set_index("degree")
    wide, census = prepare(model.selected.scope, rows.table, model.options, [*model.census.missing])
    misfit = table[model.response.misfit_name.lower()]
    loglik = misfit.map(
        lambda value: model.family.loglik(value / 2, census.n, census.log_weight_sum)
    )
    scores = {
        "misfit": misfit,
        "aic": 2 * table["k"] - 2 * loglik,
        "bic": np.log(census.n) * table["k"] - 2 * loglik,
    }
    chosen = int(table["chosen"].idxmax())
    scope = Scope(wide.encoder.schema)
    formulas = {
        degree: scope.formula_of(scope.model_of(terms)) for degree, terms in table["terms"].items()
    }
    shown = sorted({int(table.index[int(chosen > table.index[1])]), chosen, int(table.index[-1])})
    fits = {degree: fit_on_same_rows(model, rows, formulas[degree])[0] for degree in shown}
    first_power = [term for term in formulas[table.index[1]].terms if term not in formulas[0].terms]
    column = columns_in(*first_power[0])[0] if first_power else name
    return Ladder(name, column, pd.DataFrame(scores).reset_index(), chosen, fits)
