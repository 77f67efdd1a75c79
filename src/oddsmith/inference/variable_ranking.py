"""Rank whole variables, over all the terms, levels and classes that each has."""

from collections import defaultdict

import numpy as np

from oddsmith.design.expressions import columns_in
from oddsmith.design.formula import Term, term_label
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.findings import notable_columns
from oddsmith.inference.importance import importance_table
from oddsmith.inference.term_tests import joint_tests
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model
from oddsmith.model.trained import Trained


def ranked_variables(trained: Trained) -> list[str]:
    """The predictors, by the measure of `importance`; without rows, by what a model holds."""
    model, terms_with = trained.model, _terms_with(trained.model)
    if model.root is None and trained.rows is None:
        term_at = {at: term for term, own in model.schema.term_columns.items() for at in own}
        terms = dict.fromkeys(term_at[at] for at in notable_columns(model))
        return columns_in(*(part for term in terms for part in term))
    if model.root is None:
        spreads = (
            importance_table(trained, Estimates.of(model)).set_index("term")["importance"].to_dict()
        )
        sizes = np.array([sum(spreads[term_label(t)] for t in own) for own in terms_with.values()])
    else:
        tests = joint_tests(trained, Estimates.of(model), list(terms_with.values()))
        is_chi_square = np.isinf(Estimates.of(model).least_df)
        sizes = (
            tests["statistic"] * (1 if is_chi_square else tests["df"]) - tests["df"]
        ).to_numpy()
        # Wald's test has no value for a variable that separates the classes.
        is_infinite = (tests["df"] > 0) & (model.solution.separation is not None)
        sizes = np.where(np.isnan(sizes), np.where(is_infinite, np.inf, -np.inf), sizes)
    names = list(terms_with)
    return [names[at] for at in np.argsort(-sizes, kind="stable")]


def removed_variables(model: Model) -> list[str]:
    """Those that a lasso has left with no part in any prediction."""
    if model.penalised is None or not model.penalised.lasso:
        return []
    is_used = np.count_nonzero(model.solution.coef, axis=0)
    kept = [term for term, own in model.schema.term_columns.items() if is_used[own].any()]
    parts = [*(part for term in kept for part in term), *offset_terms(model.schema, model.options)]
    used = set(columns_in(*parts))
    return [name for name in model.schema.formula.predictors if name not in used]


def _terms_with(model: Model) -> dict[str, list[Term]]:
    found = defaultdict(list)
    for term in model.schema.formula.terms:
        for name in columns_in(*term):
            found[name].append(term)
    return found
