"""A seeded simulation of how often the 95% intervals of a chosen model hold the truth.

The truth is what the chosen model would estimate from endless data with the same predictors. A
noise term is one that is not in the model that made the data.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax

import oddsmith as om
from benchmarks.harness import Row
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.margins import marginal_effects

METHODS = ("exact", "forward", "backward")
REPEATS = {"aic": 120, "bic": 360}  # of each setting; BIC seldom chooses noise
KINDS, CORRELATIONS, N_ROWS = ("linear", "binary", "multinomial"), (0.0, 0.4, 0.8), 400
SLOPES = np.array([0.8, 0.3, 0.15])  # of v0, v1 and v2; the other v are noise
REAL = ("Intercept", "v0", "v1", "v2", "grade", "dose")


@dataclass(frozen=True)
class Setting:
    kind: str
    criterion: str
    method: str
    n_numbers: int = 7  # with two factors and three degrees, 12 units


def draw(setting: Setting, correlation: float, rng: np.random.Generator):
    """A table, and each row's true mean or class probabilities."""
    lags = np.abs(np.subtract.outer(*[np.arange(setting.n_numbers)] * 2))
    numbers = rng.normal(size=(N_ROWS, len(lags))) @ np.linalg.cholesky(correlation**lags).T
    grade, site, dose = *rng.integers(0, 3, (2, N_ROWS)), rng.uniform(-1.7, 1.7, N_ROWS)
    eta = numbers[:, :3] @ SLOPES + 0.3 * grade + 0.3 * dose + 0.2 * dose**2 - 0.8
    letters = np.array(list("abc"))
    table = pd.DataFrame(numbers).add_prefix("v")
    table = table.assign(grade=letters[grade], site=letters[site], dose=dose)
    if setting.kind == "linear":
        return table.assign(y=eta + 2 * rng.normal(size=N_ROWS)), eta[:, None]
    scales = [0, 1] if setting.kind == "binary" else [0, 1, 0.5]
    chances = softmax(np.outer(eta, scales), axis=1)
    y = (rng.random((N_ROWS, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return table.assign(y=y), chances


def true_coefficients(X: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The fit to the true means, as (predictors, columns)."""
    if means.shape[1] == 1:
        return np.linalg.lstsq(X, means)[0].T
    m = means.shape[1] - 1
    coef = np.zeros((m, X.shape[1]))
    for _ in range(7):
        p = softmax(np.column_stack([np.zeros(len(X)), X @ coef.T]), axis=1)[:, 1:]
        curvature = p[:, :, None] * (np.eye(m) - p[:, None, :])
        hessian = np.block([[(X.T * curvature[:, a, b]) @ X for b in range(m)] for a in range(m)])
        coef += np.linalg.solve(hessian, ((means[:, 1:] - p).T @ X).ravel()).reshape(m, -1)
    return coef


def is_noise(terms: pd.Series) -> np.ndarray:
    is_curve = terms.str.startswith("poly") & ~terms.str.endswith("[3]")
    return ~(terms.str.split("[").str[0].isin(REAL) | is_curve).to_numpy()


def holds(table: pd.DataFrame, truth: np.ndarray) -> np.ndarray:
    return ((table["low"] <= truth) & (truth <= table["high"])).to_numpy()


def trial(setting: Setting, repeat: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    table, means = draw(setting, CORRELATIONS[repeat % 3], rng)
    fitter = om.linear if setting.kind == "linear" else om.logistic
    full = fitter("y ~ . - dose + poly(dose, 3)", table, threads=1)
    best = om.select(full, setting.criterion, method=setting.method, top=1).best
    model, rows = best.model, best.trained.rows
    truth = true_coefficients(rows.source.sample(N_ROWS).matrix.dense(), means)
    ours, plain = best.table(), best.table(ci="wald")
    is_slope, noise = (ours["term"] != "Intercept").to_numpy(), is_noise(ours["term"])
    covers, plain_covers = holds(ours, truth.ravel()), holds(plain, truth.ravel())
    found = {
        "all": covers[is_slope],
        "noise": covers[noise],
        "plain": plain_covers[is_slope],
        "plain noise": plain_covers[noise],
        "width": ((ours["high"] - ours["low"]) / (plain["high"] - plain["low"]))[is_slope],
    }
    if repeat % 4 or setting.n_numbers > 7:  # these take longer than all the rest
        return found
    ideal = replace(model, solution=replace(model.solution, coef=truth))
    effects = marginal_effects(ideal, rows, 0.95, Estimates.of(ideal))["estimate"]
    _, low, high = best.predict_interval().to_numpy().reshape(N_ROWS, -1, 3).transpose(2, 0, 1)
    risks = means[:, -low.shape[1] :]
    return found | {
        "margins": holds(best.marginal_effects(), effects),
        "risks": ((low <= risks) & (risks <= high)).ravel(),
    }


def simulate(setting: Setting, repeats: int) -> dict[str, list]:
    rng, found = np.random.default_rng(list(repr(setting).encode())), defaultdict(list)
    for repeat in range(repeats):
        for name, values in trial(setting, repeat, rng).items():
            found[name].extend(values)
    return found | {"samples": [1] * repeats}


def pooled(name: str, results: list[dict[str, list]]) -> Row:
    found = {key: np.concatenate([each[key] for each in results]) for key in results[0]}
    rate = {key: values.mean() for key, values in found.items()}
    note = (
        f"All terms {rate['all']:.1%} (plain {rate['plain']:.1%}); {len(found['noise']):,} noise "
        f"coefficients {rate['noise']:.1%} (plain {rate['plain noise']:.1%}); median width "
        f"{np.median(found['width']):.2f} times the plain one"
    )
    if "risks" in rate:
        note += (
            f"; marginal effects {rate['margins']:.1%}. Predictions, whose intervals ignore the "
            f"search, hold the true risk or mean in {rate['risks']:.1%}"
        )
    return Row(f"{name}: {len(found['samples']):,} samples", note=note + ".")


def run() -> Iterator[Row]:
    for criterion, repeats in REPEATS.items():
        label = criterion.upper()
        settings = [Setting(kind, criterion, method) for kind, method in product(KINDS, METHODS)]
        results = {setting: simulate(setting, repeats) for setting in settings}
        for name in (*KINDS, *METHODS):
            some = [results[each] for each in settings if name in (each.kind, each.method)]
            yield pooled(f"{label}, 12 terms, {name}", some)
        for method, name in (("exact", "exact"), ("both", "stepwise")):
            some = [simulate(Setting(kind, criterion, method, 19), repeats // 3) for kind in KINDS]
            yield pooled(f"{label}, 24 terms, {name}; the quicker search along the line", some)
