"""A variable's effect in each subgroup, and the test of whether it differs between them."""

from collections.abc import Mapping
from dataclasses import replace
from operator import add

import numpy as np

from oddsmith.design.expressions import Call, Name, columns_in
from oddsmith.design.formula import Term
from oddsmith.design.frame import Frame
from oddsmith.engine.progress import quietly
from oddsmith.errors import OddsmithError
from oddsmith.inference.predictors import Categories, Input
from oddsmith.model.imputation.completions import shared
from oddsmith.model.imputation.filled_fits import fit_again
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained


def interactions_of(model: Model, name: str, by: str) -> list[Term]:
    return [term for term in model.schema.formula.terms if {name, by} <= {*columns_in(*term)}]


def with_interaction(trained: Trained, inputs: Mapping[str, Input], name: str, by: str) -> Trained:
    """Fit the same rows again, with an interaction that the model lacks."""
    model, formula = trained.model, trained.model.schema.formula
    rows = trained.rows_for(f"Adding the interaction of {name} and {by}")

    def own_terms(variable: str) -> list[Term]:
        if own := [term for term in formula.terms if columns_in(*term) == [variable]]:
            return own
        raise OddsmithError(
            f"{variable!r} has no term of its own, so the interaction of {name} and {by} cannot "
            "be added. Write it in the formula."
        )

    terms, exposures, modifiers = list(formula.terms), own_terms(name), own_terms(by)
    found = inputs[by]
    if modifiers == [(Name(by),)] and not isinstance(found, Categories) and found.few_values:
        # Each subgroup gets an effect of its own, and not one on a line through the codes.
        terms[terms.index(modifiers[0])] = modifiers[0] = (Call("C", (Name(by),)),)
    terms += [first + second for first in exposures for second in modifiers]
    wider = replace(formula, terms=tuple(sorted(terms, key=len)))
    with quietly():
        return Trained(*fit_again(model, rows, wider, model.options))


def subgroup_counts(model: Model, rows: Rows, by: Categories | None) -> dict[str, np.ndarray]:
    """`n` for each level, and `events` if the outcome has one. Only frequency weights count."""
    size, response = 1 if by is None else len(by.levels), model.response

    def in_frame(frame: Frame) -> np.ndarray:
        frame, y, weights = rows.encoder.outcomes(frame)
        is_counted = weights is not None and model.options.weight_kind == "frequency"
        weights = weights if is_counted else shared(np.ones(len(y)), frame)
        codes = np.zeros(len(y), int) if by is None else by.positions(frame)
        return np.array([np.bincount(codes, w, size) for w in (weights, weights * (y == 1))])

    n, events = rows.stack.map_reduce(in_frame, add)
    if rows.completions:  # these are means over them
        n, events = n.round().astype(int), events.round().astype(int)
    return {"n": n} | ({"events": events} if response.has_event else {})
