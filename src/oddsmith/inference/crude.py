"""Each variable by itself, on the rows that a model used: its own fit, and its counts."""

from collections import Counter
from dataclasses import replace

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.design.evaluation import evaluate
from oddsmith.design.expressions import Expression, columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Group
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.sources import add_each
from oddsmith.engine.progress import quietly
from oddsmith.inference.findings import Finding
from oddsmith.model.census import repeats_of
from oddsmith.model.fitting import fit_table
from oddsmith.model.imputation.completions import shared
from oddsmith.model.imputation.filled_fits import fit_again
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained

Counts = Counter[tuple[Level | None, int]]  # by level, or None for all rows; and by class code


def holds_intercepts(group: Group) -> bool:
    """Whether every level has a column, as the first factor's do when there is no intercept."""
    return all(part.factor and not part.is_reduced for part in group.parts)


def crude_fit(model: Model, rows: Rows, finding: Finding) -> Trained:
    """Only the terms that hold no other variable, with the same options but no penalty."""
    own, formula = set(columns_in(finding.subject)), model.schema.formula
    terms = [term for term in finding.terms if term in formula.terms]
    terms += [(part,) for term in terms for part in term]
    terms = [term for term in dict.fromkeys(terms) if own.issuperset(columns_in(*term))]
    alone = replace(formula, terms=tuple(sorted(terms, key=len) or [(finding.subject,)]))
    if any(map(holds_intercepts, model.schema.groups)):
        alone = replace(alone, intercept=True)
    options = replace(model.options, penalty=None)
    with quietly():
        if model.filling:
            return Trained(*fit_again(model, rows, alone, options))
        # From the given rows, since a survey's variance counts those that are left out.
        return Trained(*fit_table(alone, rows.given, options, list(model.census.missing)))


def level_counts(model: Model, rows: Rows, parts: list[Expression | None]) -> tuple[Counts, ...]:
    """The observations at each level of each part. Only frequency weights and trials count."""
    response, options, transforms = model.response, model.options, model.schema.transforms
    n_classes = max(1, len(response.class_titles))

    def in_frame(frame: Frame) -> tuple[Counts, ...]:
        repeats = shared(repeats_of(options, frame), frame)
        frame, y, repeats = response.encode(frame, repeats)
        classes = to_host(y).astype(int) if response.has_classes else np.zeros(frame.n_rows, int)

        def counted(part: Expression | None) -> Counts:
            column = None if part is None else evaluate(part, frame, transforms).as_labels
            cells = classes if column is None else column.codes.astype(int) * n_classes + classes
            levels, totals = column.levels if column else (None,), np.bincount(cells, repeats)
            totals = totals.round() if rows.completions else totals  # means over the completions
            found = ((divmod(int(at), n_classes), totals[at]) for at in np.flatnonzero(totals))
            return Counter({(levels[level], code): total for (level, code), total in found})

        return tuple(map(counted, parts))

    return rows.stack.map_reduce(in_frame, add_each)
