"""A model's coefficients and their covariance, labelled for users."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.inference.estimates import Estimates
from oddsmith.model.model import Model


def by_column(estimates: Estimates, flat: np.ndarray) -> pd.Series | pd.DataFrame:
    """Label the coefficients' part of a flat vector by column, and by class if there are many."""
    response, values = estimates.response, estimates.by_predictor(flat)
    names = pd.Index(
        response.schema.names, dtype=object
    )  # inferring a type takes as long as a step
    if not response.predictor_labels:
        first = int(bool(response.threshold_names))
        return pd.Series(values[0, first:], names[first:] if first else names, copy=True)
    return pd.DataFrame(values.T, names, response.predictor_labels, copy=True)


def covariance_table(estimates: Estimates) -> pd.DataFrame:
    if estimates.root is None:
        raise OddsmithError(
            "A penalised fit has no covariance, nor has a shrunk or recalibrated one. "
            "Use the plain fit."
        )
    root = np.where(np.isfinite(estimates.values)[:, None], estimates.root, np.nan)
    keys, response = estimates.keys, estimates.response
    if names := response.threshold_names:
        weights = response.threshold_weights()
        cuts = np.where(
            estimates.lacks_estimate(weights)[:, None], np.nan, weights @ estimates.root
        )
        root = np.vstack([root[1 : response.schema.n_columns], cuts])
        keys = {"term": response.schema.names[1:] + names}
    index = keys["term"] if len(keys) == 1 else pd.MultiIndex.from_frame(pd.DataFrame(keys))
    return pd.DataFrame(root @ root.T, index, index)


def threshold_table(estimates: Estimates, level: float = 0.95) -> pd.DataFrame:
    """As `Estimates.table`, for an ordinal model's thresholds. Their intervals are Wald's."""
    response = estimates.response
    response.require(bool(response.threshold_names), "thresholds", "Use coef.")
    plain = Estimates(response, estimates.solution, estimates.root, estimates.df)
    found = plain.combined(response.threshold_weights(), level)
    return pd.DataFrame({"term": response.threshold_names} | found)


def thresholds_of(estimates: Estimates) -> pd.Series:
    table = threshold_table(estimates)
    return pd.Series(table["estimate"].to_numpy(), list(table["term"]))


def as_reported(estimates: Estimates, table: pd.DataFrame, level: float) -> pd.DataFrame:
    """From a table with a row for each parameter: any thresholds take the intercept's place."""
    if not estimates.response.threshold_names:
        return table
    slopes = table.iloc[1 : estimates.response.schema.n_columns]
    return pd.concat([slopes, threshold_table(estimates, level)], ignore_index=True)


def affine_map(model: Model) -> tuple[np.ndarray, np.ndarray]:
    response = model.response
    response.require_predictions()
    response.require(not response.threshold_names, "softmax", "Use coef and thresholds.")
    if model.solution.separation is not None:
        raise OddsmithError(
            f"No finite A and b give this fit: it is infinite in {listing(model.infinite)}. "
            "Fit with firth=True or a ridge penalty."
        )
    coef = model.family.scores(model.solution.coef)[model.response.in_label_order]
    if model.schema.formula.intercept:
        return coef[:, 1:], coef[:, 0]
    return coef, np.zeros(len(coef))


def slope_names(model: Model) -> list[str]:
    """The columns whose coefficient is a change for each unit."""
    return [
        name
        for group in model.schema.groups
        if not any(part.is_basis for part in group.parts)
        if not all(part.factor for part in group.parts)
        for name in group.names()
    ]


def per_units(
    model: Model, coefficients: pd.DataFrame, per: Mapping[str, float] | None
) -> pd.DataFrame:
    """Restate some coefficients for a step of several units, which a column `per` records."""
    if per is not None and not isinstance(per, Mapping):
        raise OddsmithError(f'per is {per!r}. Give each term its step, as in per={{"age": 10}}.')
    if not per:
        return coefficients
    numeric = slope_names(model)
    for name, step in per.items():
        if name not in numeric:
            hint = suggestion(str(name), numeric) or (
                f" Those are {listing(numeric)}."
                if numeric
                else " The model has none: factors, polynomials and splines have no single slope. "
                "Use effect()."
            )
            raise OddsmithError(f"per names {name!r}, which is not a term with a slope.{hint}")
        if not isinstance(step, Real) or not 0 < abs(float(step)) < np.inf:
            raise OddsmithError(
                f'per gives {name!r} the step {step!r}. Give a number other than 0, or "iqr".'
            )
    steps = np.array([float(per.get(name, 1)) for name in coefficients["term"]])
    low, high = coefficients["low"] * steps, coefficients["high"] * steps
    return coefficients.assign(
        estimate=coefficients["estimate"] * steps,
        se=coefficients["se"] * np.abs(steps),
        statistic=coefficients["statistic"] * np.sign(steps),
        low=low.where(steps > 0, high),
        high=high.where(steps > 0, low),
        per=steps,
    )


def odds_ratio_table(model: Model, coefficients: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate a table of coefficients."""
    model.response.require(model.response.has_ratios, "odds ratios", "Use table().")
    if model.response.threshold_names:
        coefficients = coefficients.iloc[1 : model.schema.n_columns].reset_index(drop=True)
    with np.errstate(over="ignore"):
        ratios = np.exp(coefficients[["estimate", "low", "high"]])
    keys, rest = coefficients.filter(["class", "term"]), coefficients.filter(["p", "per"])
    if odds := [model.schema.names[at] for at in model.response.odds_columns]:
        rest = rest.assign(kind=np.where(keys["term"].isin(odds), "odds", "odds ratio"))
    return pd.concat([keys, ratios, rest], axis=1).rename(columns={"estimate": "odds_ratio"})
