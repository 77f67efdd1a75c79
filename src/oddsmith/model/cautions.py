"""What a user must be told about a model, in plain sentences."""

from itertools import compress

import numpy as np

from oddsmith.design.expressions import Name, columns_in, spell
from oddsmith.design.variables import Range
from oddsmith.errors import AliasWarning, SeparationWarning, listing, warn
from oddsmith.model.model import Model
from oddsmith.model.trained import Trained

_MOST_NAMED = 5
_FEWEST_EVENTS = 5  # for each coefficient


def warn_of_faults(trained: Trained) -> None:
    model = trained.described if trained.model.solution.separation else trained.model
    if message := aliasing(model):
        warn(message, AliasWarning)
    if message := separation(model):
        warn(message, SeparationWarning)
    for message in filter(None, [too_few_clusters(model), known_bias(model)]):
        warn(message)


def aliasing(model: Model) -> str | None:
    solution = model.solution
    if len(solution.aliased) == 0:
        return None
    names, reasons = model.schema.names, []
    for column, dependency in zip(
        solution.aliased[:_MOST_NAMED], solution.dependencies, strict=False
    ):
        others = [at for at in np.flatnonzero(dependency) if at != column]
        if not others:
            reason = model.response.empty_column
        elif others == [0] and model.schema.formula.intercept:
            reason = "is constant"
        else:
            reason = f"is an exact combination of {listing((names[at] for at in others), 4)}"
        reasons.append(f"{names[column]!r} {reason}")
    if rest := model.aliased[_MOST_NAMED:]:
        reasons.append(f"likewise {listing(rest)}")
    return f"Aliased columns have no estimate of their own: {'; '.join(reasons)}."


def separation(model: Model) -> str | None:
    found, response = model.solution.separation, model.response
    if model.pooled and model.pooled.separated:
        return (
            f"Separation: {model.pooled.separated:,} of the {model.pooled.count:,} completions "
            "have an infinite estimate, which cannot be pooled, so all took Firth's estimates."
        )
    if found is None:
        return None
    infinite = [name for name in model.infinite if name != "Intercept"] or model.infinite
    columns, schema = model.separating or infinite, model.schema
    terms = (
        term
        for term, own in schema.term_columns.items()
        if any(schema.names[at] in columns for at in own)
    )
    variables = columns_in(*(part for term in terms for part in term))
    where = ""
    if response.predictor_labels:
        affected = compress(response.predictor_labels, (found.limits != 0).any(axis=1))
        where = f" (for {listing(affected)} against {response.classes.coded[0]!r})"
    extent = "every row" if model.solution.loss == 0 else "some rows"
    said = [
        f"Separation: for {extent}, the outcome is settled perfectly by {listing(columns)}, so no "
        f"finite estimate exists there{where}."
    ]
    if (others := len(infinite) - len(columns)) > 0:
        said.append(f"That leaves {others:,} more of the columns without one.")
    if model.solution.loss > 0:
        said.append("The other estimates remain valid.")
    if len(variables) == 1:
        said.append(
            f"{variables[0]!r} does this alone, so it may leak the outcome: leave it out if it is "
            "derived from the outcome, or recorded after it."
        )
    return " ".join([*said, "For finite estimates, use firth=True (--firth)."])


def few_events(model: Model) -> str | None:
    """Each equation rests on its rarest class; one for several classes, on all but the largest."""
    totals, slopes = model.response.classes.totals, model.solution.rank
    slopes -= model.schema.formula.intercept and 0 not in model.solution.aliased
    if not totals or model.options.penalty or slopes < 1:
        return None
    events = min(totals) if model.family.n_predictors > 1 else sum(totals) - max(totals)
    if events >= _FEWEST_EVENTS * slopes:
        return None
    rarest = model.response.classes.labels[totals.index(events)] if events in totals else None
    kind = "outside the commonest class" if rarest is None else f"of {rarest!r}"
    return (
        f"There are few events for each coefficient: {events:,.0f} {kind} for {slopes:,}, where "
        f"{_FEWEST_EVENTS} each is about the least. Estimates may be unstable and exaggerated, and "
        "intervals inexact. Use fewer terms."
    )


def too_few_clusters(model: Model) -> str | None:
    if model.root is None or model.df_errors > 0:
        return None
    census, units = model.census, "clusters" if model.options.cluster else "rows"
    strata = f" in {census.n_strata:,} strata" if (census.n_strata or 1) > 1 else ""
    return (
        f"There are too few {units} for intervals and p-values, so none is given: "
        f"{census.n_clusters or census.n_rows:,}{strata}, for a model with "
        f"{model.solution.rank:,} columns. Use fewer terms, or more {units}."
    )


def possible_codes(model: Model) -> str | None:
    """Point out small sets of whole numbers, which may stand for categories."""
    plain = [part.name for part in model.schema.formula.parts if isinstance(part, Name)]
    suspects = [
        name
        for name in plain
        if isinstance(found := model.schema.variables.get(name), Range)
        if len(found.whole_values or ()) >= 3
    ]
    if not suspects or model.pictures:
        return None
    subject = (
        "has only a few whole values, and is"
        if len(suspects) == 1
        else "have only a few whole values, and are"
    )
    return (
        f"{listing(suspects)} {subject} treated as numeric. If those are codes for categories, "
        f"write C({spell(Name(suspects[0]))})."
    )


def doubtful_kind(model: Model) -> str | None:
    return None if model.pictures else model.response.caution


def known_bias(model: Model) -> str | None:
    return model.response.bias


def exact_fit(model: Model) -> str | None:
    if not model.family.n_dispersions or model.solution.loss > 0:
        return None
    return "The fit is exact: the terms reproduce the response, so there is nothing to test."


def cautions(model: Model) -> list[str]:
    checks = (
        known_bias,
        separation,
        aliasing,
        too_few_clusters,
        exact_fit,
        few_events,
        possible_codes,
        doubtful_kind,
    )
    return [message for check in checks if (message := check(model))]
