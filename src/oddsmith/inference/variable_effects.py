"""One value of a variable against another, through every term that holds it.

An effect is the difference between the linear predictors of two made-up rows. It depends on the
variable's partners, those that share a term with it, so every effect says where they stand.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.columns import plain_level
from oddsmith.design.encoding import assemble, part_values
from oddsmith.design.expressions import Expression, Name, columns_in
from oddsmith.design.formula import Term
from oddsmith.design.schema import Group, Part, Schema
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.errors import OddsmithError, listing, warn
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.predictors import (
    Categories,
    Input,
    Quantity,
    Setting,
    as_read,
    find_input,
    frame_at,
    value_of,
)
from oddsmith.model.encoder import offset_of, offset_terms
from oddsmith.model.model import Model

# The columns of `Estimates.combined`, for rows of weights and the values that they are tested at.
Combine = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]
Pair = tuple[float, float]  # a value, and the one that it is compared with

_FIGURES = ("estimate", "se", "p", "low", "high")
_MOST_CONTEXTS = 200


@dataclass(frozen=True)
class Change:
    value: float
    versus: float
    at: Setting  # the partners


def terms_holding(model: Model, name: str) -> list[Term]:
    """An offset counts as a term."""
    offsets = [(term,) for term in offset_terms(model.schema, model.options)]
    return [term for term in [*model.schema.formula.terms, *offsets] if name in columns_in(*term)]


def partners_of(model: Model, name: str) -> list[str]:
    together = columns_in(*(part for term in terms_holding(model, name) for part in term))
    return [other for other in together if other != name]


def unitless_groups(model: Model) -> list[Group]:
    """The columns that mean nothing alone: those of polynomials and splines, and of their partners.

    A partner's own coefficient holds where the basis is zero, which is at an extreme or nowhere.
    """
    if model.schema.is_plain:
        return []
    curved = [{*term} for term in model.schema.formula.terms if any(Part(p).is_basis for p in term)]
    return [group for group in model.schema.groups if any({*group.term} <= own for own in curved)]


def variables_in(groups: Sequence[Group]) -> list[str]:
    return columns_in(*(part for group in groups for part in group.term))


def given_values(found: Input, given: Any, subject: str) -> list[float]:
    """Read one value or several; `subject` begins any error."""
    is_one = isinstance(given, str) or not np.iterable(given)
    values = [value_of(found, each, subject) for each in ([given] if is_one else given)]
    if not values:
        raise OddsmithError(f"{subject} {found.name!r} no value. Give one, or leave it out.")
    if isinstance(found, Quantity) and found.low < found.high:
        low, high = found.outer_range
        if beyond := [plain_level(value) for value in values if not low <= value <= high]:
            warn(
                f"{found.name} = {listing(beyond)} lies outside the rows used, which are within "
                f"{low:g} to {high:g}. The model may not hold there.",
            )
    return values


def reference_of(found: Input) -> float:
    return found.values[found.reference] if isinstance(found, Categories) else found.typical


def compared_values(found: Input, value: Any = None, versus: Any = None) -> list[Pair]:
    """By default, each level against the reference; or a number's landmarks, each with the last."""
    if value is None and versus is None and isinstance(found, Quantity):
        stops = found.landmarks
        return [(end, start) for start, end in pairwise(stops if stops[1:] else [*stops, 1.0])]
    if np.ndim(versus):
        raise OddsmithError(f"versus is {versus!r}. Give one value to compare with.")
    (base,) = (
        [reference_of(found)] if versus is None else given_values(found, versus, "versus gives")
    )
    if value is not None:
        return [(each, base) for each in given_values(found, value, "value gives")]
    usual = found.values if isinstance(found, Categories) else found.landmarks
    return [(each, base) for each in usual if each != base]


def contexts(
    model: Model, inputs: Mapping[str, Input], name: str, at: Mapping[str, Any] | None
) -> list[Setting]:
    """The partners at the values of `at`; else at each of their levels, or at a typical number."""
    if at is not None and not isinstance(at, Mapping):
        raise OddsmithError(f'at is {at!r}. Give values by variable, as in at={{"sex": "male"}}.')
    given = {find_input(model, other): value for other, value in (at or {}).items()}
    if name in given:
        raise OddsmithError(f"at names {name!r}, which is the variable compared. Leave it out.")
    fixed = {n: given_values(inputs[n], value, "at gives") for n, value in given.items()}
    choices = {
        each.name: fixed.get(each.name)
        or (each.values if isinstance(each, Categories) else [each.typical])
        for each in map(inputs.__getitem__, partners_of(model, name))
    }
    if (count := prod(map(len, choices.values()))) > _MOST_CONTEXTS:
        raise OddsmithError(
            f"The effect of {name!r} differs in {count:,} combinations of {listing(choices)}; "
            f"the limit is {_MOST_CONTEXTS}. Give some of their values in at."
        )
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def design_changes(
    model: Model, inputs: Mapping[str, Input], name: str, changes: Sequence[Change]
) -> tuple[np.ndarray, np.ndarray]:
    """How each change moves the columns of the design, (q, p), and the offset, (q,)."""
    schema, terms, count = model.schema, terms_holding(model, name), len(changes)
    is_lone = terms == [(Name(name),)] and terms[0] in schema.term_columns
    if is_lone and not schema.factor_of(Name(name)):
        # The usual case needs no rows, which would be slow to make for a very wide model.
        weights = np.zeros((count, schema.n_columns))
        weights[:, schema.term_columns[terms[0]]] = [[c.value - c.versus] for c in changes]
        return weights, np.zeros(count)
    varied = {partner: [c.at[partner] for c in changes] * 2 for partner in changes[0].at}
    varied[name] = [c.versus for c in changes] + [c.value for c in changes]
    frame = frame_at(inputs, {other: each.typical for other, each in inputs.items()}, varied)
    own = {part for term in terms for part in term}
    with steady_arithmetic():
        # The other parts cancel, so any value will do for them.
        values = {part: _zeros(schema, part, 2 * count) for part in schema.formula.parts}
        for part in own:
            values[part] = found = part_values(schema, part, frame, check=False)
            is_valid = found >= 0 if found.ndim == 1 else np.isfinite(found).all(axis=0)
            if not is_valid.all():
                row = int(np.argmin(is_valid))
                where = setting_text(inputs, {n: varied[n][row] for n in columns_in(part)})
                raise OddsmithError(f"The model has no value where {where}. Compare other values.")
        before, after = np.split(to_host(assemble(schema, values, 2 * count).dense()), 2)
        offsets = offset_of(schema, model.options, frame)
    return after - before, np.zeros(count) if offsets is None else offsets[count:] - offsets[:count]


def _zeros(schema: Schema, part: Expression, n_rows: int) -> np.ndarray:
    return np.zeros(n_rows, int) if schema.factor_of(part) else np.zeros((Part(part).width, n_rows))


def change_figures(
    model: Model,
    inputs: Mapping[str, Input],
    name: str,
    changes: Sequence[Change],
    combine: Combine,
) -> dict[str, np.ndarray]:
    """`estimate, se, p, low, high`, of shape (m, q); NaN where aliasing or separation hides one."""
    weights, shift = design_changes(model, inputs, name, changes)
    m = len(model.solution.coef)
    weights, shift = np.kron(np.eye(m), weights), np.tile(shift, m)
    found = combine(weights, -shift)
    found |= {key: found[key] + shift for key in ("estimate", "low", "high")}
    # A column that others follow exactly has an estimate, but not one with those held fixed.
    is_entangled = Estimates.of(model).is_aliased(weights, model.solution.dependencies)
    return {key: np.where(is_entangled, np.nan, found[key]).reshape(m, -1) for key in _FIGURES}


def effect_table(
    model: Model,
    inputs: Mapping[str, Input],
    name: str,
    changes: Sequence[Change],
    combine: Combine,
    unsaid: str | None = None,
) -> pd.DataFrame:
    """A row for each change, and for each class if there are several predictors.

    The column `at` says where the partners stand, but for the one that is `unsaid`.
    """
    response, found = model.response, inputs[name]
    said = [{n: v for n, v in change.at.items() if n != unsaid} for change in changes]
    figures = change_figures(model, inputs, name, changes, combine)
    keys: dict[str, list] = {
        "term": [name] * len(changes),
        "value": [plain_level(as_read(found, change.value)) for change in changes],
        "versus": [plain_level(as_read(found, change.versus)) for change in changes],
        "at": [setting_text(inputs, setting) for setting in said],
    }
    if labels := response.predictor_labels:
        keys = {key: values * len(labels) for key, values in keys.items()}
        keys = {"class": [label for label in labels for _ in changes]} | keys
    columns = {key: values.ravel() for key, values in figures.items()}
    if response.has_ratios:
        names = {"odds_ratio": "estimate", "odds_low": "low", "odds_high": "high"}
        columns |= {key: response.as_effects(columns[source]) for key, source in names.items()}
    return pd.DataFrame(keys | columns)


def require_some_estimate(model: Model, name: str, estimates: pd.Series) -> None:
    if estimates.notna().any():
        return
    causes = [
        f"the fit is infinite in {listing(model.infinite)}, so fit with firth=True"
        * bool(model.infinite),
        f"{listing(model.aliased)} follow other columns exactly, so leave those out"
        * bool(model.aliased),
    ]
    raise OddsmithError(
        f"This effect of {name!r} has no estimate: {'; or '.join(filter(None, causes))}."
    )


def setting_text(inputs: Mapping[str, Input], setting: Setting) -> str:
    shown = {name: as_read(inputs[name], value) for name, value in setting.items()}
    return ", ".join(
        f"{name} = {value:.12g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in shown.items()
    )
