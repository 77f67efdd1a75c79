"""Tabulate given models, and test each against the one before it where they are nested."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from oddsmith.design.columns import sorted_levels
from oddsmith.design.formula import term_label
from oddsmith.design.frame import Frame
from oddsmith.design.variables import Levels, Range, Variable
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.engine.solvers.solve import solve
from oddsmith.errors import OddsmithError
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.selected import CRITERIA
from oddsmith.selection.criteria import akaike_weights, differences, penalty


class Fitted(NamedTuple):
    model: Model
    rows: Rows | None


def comparison(fits: Sequence[Fitted], criterion: str) -> pd.DataFrame:
    models = [fit.model for fit in fits]
    for number, fit in enumerate(fits, 1):
        if reason := fit.model.why_no_criteria:
            raise OddsmithError(
                f"Model {number} has no AIC, BIC or likelihood-ratio test: {reason}. "
                "Compare plain fits, or use term_tests()."
            )
        for earlier, other in enumerate(fits[: number - 1], 1):
            if difference := _difference(other, fit):
                raise OddsmithError(
                    f"Models {earlier} and {number} cannot be compared: {difference}. Fit them "
                    "to the same response on the same rows, dropping incomplete rows first."
                )
    k, loglik = np.array([m.k for m in models]), np.array([m.loglik for m in models])
    table = pd.DataFrame(
        {
            "formula": [str(model.schema.formula) for model in models],
            "terms": [tuple(map(term_label, model.schema.formula.terms)) for model in models],
            "k": k,
            "loglik": loglik,
        }
    )
    for name in CRITERIA:
        penalties = penalty(name, k, models[0].response.n_for_criteria(models[0].census))
        table[name] = penalties - 2 * np.where(np.isfinite(penalties), loglik, 0)
    table["criterion"] = table[criterion]
    table["delta"] = differences(table[criterion].to_numpy(), k)
    table["weight"] = akaike_weights(table["delta"].to_numpy())
    largest = max(fits, key=lambda fit: fit.model.k)
    tests = [(np.nan,) * 3, *(_test(*pair, largest) for pair in pairwise(fits))]
    table[["df", "statistic", "p"]] = tests
    return table


def _difference(first: Fitted, second: Fitted) -> str | None:
    """Why two likelihoods are not of the same observations, if that can be seen."""
    a, b = first.model, second.model
    if a.options.matched != b.options.matched:
        return "they are not matched by the same sets"
    if a.response.has_classes != b.response.has_classes:
        return f"one is {a.response.model_name} and the other {b.response.model_name}"
    if (a.census.n, a.census.n_rows) != (b.census.n, b.census.n_rows):
        sizes = [(m.census.n, m.census.n_rows)[a.census.n == b.census.n] for m in (a, b)]
        return f"they use different rows ({sizes[0]:,.0f} and {sizes[1]:,.0f})"
    if first.rows and second.rows:
        ours, theirs = _fingerprint(first.rows), _fingerprint(second.rows)
        # Positions mean the same only in tables of the same length.
        totals = [m.census.given_rows for m in (a, b)]
        if totals[0] == totals[1] and not np.isclose(ours[0], theirs[0], rtol=1e-12, atol=0):
            return "they use different rows"
        compared = slice(1 if totals[0] == totals[1] else 2, None)
        if not np.allclose(ours[compared], theirs[compared], rtol=1e-11, atol=0):
            return "their responses differ" + (
                ", or are in another order" * (a.response.name == b.response.name)
            )
    elif a.response.name != b.response.name or not _has_same_null(a, b):
        return "their responses differ"
    if a.options.weight_kind == b.options.weight_kind:
        for name in a.schema.variables.keys() & b.schema.variables.keys():
            if not _is_alike(a.schema.variables[name], b.schema.variables[name]):
                return f"their rows have different values of {name!r}"
    return None


def _fingerprint(rows: Rows) -> np.ndarray:
    """Sums that depend on which rows were used, on their responses in order, and in any order."""
    encoder, response = rows.encoder, rows.response

    def sums(frame: Frame) -> np.ndarray:
        frame, y, weights = encoder.outcomes(frame)
        if response.has_classes:  # whatever the baseline, and the order
            labels = response.classes.coded
            y = np.array([*map(sorted_levels(labels).index, labels)], dtype=float)[y]
        if weights is None or encoder.options.weight_kind != "frequency":
            weights = np.ones(len(y))
        marks = weights * (2 + np.sin(frame.position_array() ** 1.5))
        above, below = np.maximum(y, 0), np.maximum(-y, 0)
        return np.array(
            [marks.sum(), marks @ abs(y), *(weights @ v for v in (above, below, y * y))]
        )

    return rows.table.map_reduce(sums, np.add)


def _has_same_null(a: Model, b: Model) -> bool:
    if a.response.has_classes:
        return sorted(a.response.classes.totals) == sorted(b.response.classes.totals)
    forms = [(m.schema.formula.intercept, offset_terms(m.schema, m.options)) for m in (a, b)]
    is_comparable = forms[0] == forms[1] and a.options.weights == b.options.weights
    return not is_comparable or bool(np.isclose(a.null_loss, b.null_loss, rtol=1e-9, atol=0))


def _is_alike(a: Variable, b: Variable) -> bool:
    if isinstance(a, Range) and isinstance(b, Range):
        # A saved model's extremes are rounded, so only the means can be compared.
        return bool(np.isclose(a.mean, b.mean, 1e-6, 1e-6 * (a.high - a.low)))
    if isinstance(a, Levels) and isinstance(b, Levels):
        return sorted(a.totals) == sorted(b.totals)
    return True


def _test(first: Fitted, second: Fitted, largest: Fitted) -> tuple[float, float, float]:
    """A likelihood-ratio test; for linear models an F test, as R's `anova` gives it."""
    small, large = sorted((first, second), key=lambda fit: fit.model.k)
    df = large.model.k - small.model.k
    is_plain = not any(fit.model.penalised or fit.model.options.is_robust for fit in (small, large))
    if df == 0 or not is_plain or not _is_nested(small, large):
        return np.nan, np.nan, np.nan
    fall = 2 * max(small.model.solution.loss - large.model.solution.loss, 0)
    if large.model.family.n_dispersions == 0:
        return df, fall, chdtrc(df, fall)
    is_within = largest is large or (not largest.model.penalised and _is_nested(large, largest))
    widest = largest.model if is_within else large.model
    with np.errstate(all="ignore"):
        statistic = np.float64(fall / df) / widest.sigma**2
    return df, statistic, fdtrc(df, widest.df_residual, statistic)


def _is_nested(small: Fitted, large: Fitted) -> bool:
    a, b = small.model, large.model
    offsets = [offset_terms(m.schema, m.options) for m in (a, b)]
    if a.options.weight_kind != b.options.weight_kind or a.options.kind != b.options.kind:
        return False
    if a.response.threshold_names != b.response.threshold_names:
        return False
    if any(offsets) and a.response.classes.order[:1] != b.response.classes.order[:1]:
        return False
    blocks = [_whole(fit.rows) for fit in (small, large)]
    if blocks[0] is not None and blocks[1] is not None:
        return _spans(blocks[1], blocks[0], b.schema.formula.intercept)
    ours, theirs = a.schema.formula, b.schema.formula
    has_terms = set(map(frozenset, ours.terms)) <= set(map(frozenset, theirs.terms))
    is_alike = offsets[0] == offsets[1] and a.options.weights == b.options.weights
    return has_terms and is_alike and ours.intercept <= theirs.intercept


def _whole(rows: Rows | None) -> Block | None:
    return rows.source.whole if rows and isinstance(rows.source, MemorySource) else None


def _spans(large: Block, small: Block, intercept: bool) -> bool:
    """Whether one design reproduces a random predictor of the other, as x² does `poly(x, 2)`."""
    weights = [1.0 if block.weights is None else to_host(block.weights) for block in (small, large)]
    if not np.allclose(weights[0], weights[1]):
        return False
    sample = to_host(small.matrix.rows(slice(None, None, 1 + small.n_rows // 500)).dense())
    sizes = np.where(np.ptp(sample, axis=0) > 0, np.ptp(sample, axis=0), 1)
    coef = np.random.default_rng(0).uniform(1, 2, (1, len(sizes))) / sizes
    source = MemorySource(replace(large, y=small.predictor(coef)[0], weights=None))
    return solve(source, Gaussian(), intercept=intercept).loss <= 1e-16 * small.n_rows
