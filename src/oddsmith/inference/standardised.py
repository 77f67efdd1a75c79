"""Standardised risks: the mean prediction, were every row given the same value of one variable.

For rows i with weights w, and x_i(v) the row with the variable set to v,

    risk(v) = sum_i w_i mean(x_i(v)) / sum_i w_i.

Errors follow by the delta method, with the rows taken as fixed. The interval of a risk is made on
its log-odds, and that of a ratio on its logarithm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from oddsmith.design.columns import plain_level
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.margin_sums import Tile, over_tiles
from oddsmith.inference.predictors import Categories, Input, Setting, as_read, column_at
from oddsmith.inference.variable_effects import terms_holding
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows

_NO_COLUMNS = np.zeros(0, int)


@dataclass(frozen=True)
class Means:
    """Of the reported outcomes, for each setting; NaN where aliasing leaves one undetermined."""

    values: np.ndarray  # (settings, outcomes)
    gradients: np.ndarray  # (settings, outcomes, parameters); NaN where there is no interval


def standardised_means(
    model: Model,
    rows: Rows,
    inputs: Mapping[str, Input],
    settings: Sequence[Setting],
    by: Categories | None = None,
) -> list[Means]:
    """Over all the rows, or over those of each level of `by`."""

    def sums(tile: Tile) -> tuple[Any, ...]:
        codes = np.zeros(len(tile.weights)) if by is None else by.positions(tile.frame)
        found: list[Any] = []
        for level in range(n_groups):
            part = tile if by is None else _rows_of(tile, codes == level)
            found.append(part.weights.sum())
            for setting in settings:
                size = part.frame.n_rows
                columns = {n: column_at(inputs[n], np.full(size, v)) for n, v in setting.items()}
                found.append(part.outcome_with(columns))
        return tuple(found)

    n_groups, estimates = 1 if by is None else len(by.levels), Estimates.of(model)
    with steady_arithmetic():
        totals = over_tiles(model, rows, sums)
    groups = []
    for start in range(0, len(totals), len(settings) + 1):
        weight, *effects = totals[start : start + len(settings) + 1]
        values = np.array([effect.values for effect in effects])
        gradients = np.full((*values.shape, len(estimates.df)), np.nan)
        for at, effect in enumerate(effects):
            if (jacobian := effect.jacobian) is None:
                continue
            if estimates.is_aliased(jacobian, model.solution.dependencies).any():
                values[at] = np.nan
            elif not (effect.is_unbounded or estimates.is_unbounded(jacobian).any()):
                gradients[at] = jacobian
        groups.append(Means(values / (weight or np.nan), gradients / (weight or np.nan)))
    return groups


def _rows_of(tile: Tile, which: np.ndarray) -> Tile:
    values = {part: own[..., which] for part, own in tile.values.items()}
    offset = None if tile.offset is None else tile.offset[which]
    return Tile(tile.model, tile.frame.rows(which), values, offset, tile.weights[which])


def mean_bounds(estimates: Estimates, means: Means, level: float) -> tuple[np.ndarray, np.ndarray]:
    values, gradients = means.values, means.gradients
    if not estimates.response.has_classes:
        found = _tested(estimates, values, gradients, level, _NO_COLUMNS)
        return found["low"], found["high"]
    with np.errstate(all="ignore"):
        gradients = gradients / (values * (1 - values))[..., None]
        found = _tested(estimates, logit(values), gradients, level, _NO_COLUMNS)
    return expit(found["low"]), expit(found["high"])


def _tested(
    estimates: Estimates,
    values: np.ndarray,
    gradients: np.ndarray,
    level: float,
    columns: np.ndarray,
) -> dict[str, np.ndarray]:
    """`low, high, p`, shaped as `values`. With no gradient, or none but zero, they are NaN."""
    is_known = np.isfinite(gradients).all(axis=-1) & gradients.any(axis=-1) & np.isfinite(values)
    known = estimates.tested(values[is_known], gradients[is_known], level, columns)
    found = {key: np.full(values.shape, np.nan) for key in ("low", "high", "p")}
    for key, figures in found.items():
        figures[is_known] = known[key]
    return found


def risk_table(
    model: Model,
    rows: Rows,
    estimates: Estimates,
    found: Input,
    values: Sequence[float],
    by: Categories | None,
    level: float,
) -> pd.DataFrame:
    """A row for each value, compared with the first; in each level of `by`, and for each class."""
    response, schema, name = model.response, model.schema, found.name
    terms = (term for term in terms_holding(model, name) if term in schema.term_columns)
    own = np.concatenate([_NO_COLUMNS, *(schema.term_columns[term] for term in terms)])
    groups = standardised_means(model, rows, {name: found}, [{name: v} for v in values], by)
    compared = [_compared(estimates, means, level, own) for means in groups]
    keys: dict[str, Sequence[Any]] = {"class": response.classes.labels or [None]}
    keys["class"] = keys["class"] if len(response.reported) > 1 else [None]
    keys["group"] = [None] if by is None else by.levels
    keys["value"] = [plain_level(as_read(found, value)) for value in values]
    grid = np.indices([len(each) for each in keys.values()]).reshape(3, -1)
    classes, levels, shown = (
        [own[i] for i in at] for own, at in zip(keys.values(), grid, strict=True)
    )
    table: dict[str, Any] = {"class": classes} if len(response.reported) > 1 else {}
    table |= {} if by is None else {"by": by.name, "group": levels}
    table |= {"term": name, "value": shown}
    for key in compared[0]:
        table[key] = np.array([each[key] for each in compared]).transpose(2, 0, 1).ravel()
    return pd.DataFrame(table)


def _compared(
    estimates: Estimates, means: Means, level: float, columns: np.ndarray
) -> dict[str, np.ndarray]:
    values, gradients, has_classes = means.values, means.gradients, estimates.response.has_classes
    low, high = mean_bounds(estimates, means, level)
    name = "risk" if has_classes else "mean"
    found = {name: values, f"{name}_low": low, f"{name}_high": high}
    gaps = _tested(estimates, values - values[0], gradients - gradients[0], level, columns)
    found |= {"difference": values - values[0], "difference_low": gaps["low"]}
    found |= {"difference_high": gaps["high"], "p": gaps["p"]}
    if not has_classes:
        return found
    with np.errstate(all="ignore"):
        ratios, relative = values / values[0], gradients / values[..., None]
        logs = _tested(estimates, np.log(ratios), relative - relative[0], level, columns)
        low, high = np.exp(logs["low"]), np.exp(logs["high"])
    return found | {"ratio": ratios, "ratio_low": low, "ratio_high": high}
