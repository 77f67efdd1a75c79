"""Seeded simulations of multiple imputation: bias, coverage, and the noise that a search keeps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

import oddsmith as om
from benchmarks.harness import Row
from oddsmith.selection.choosing import search, space_of
from oddsmith.selection.scope import Scope

REPEATS, N_ROWS, COMPLETIONS = 400, 500, 20
TRUTH = pd.Series({"x": 0.8, "z": -0.5, "g[T.b]": 0.7})
NOISE = ["u", "v", "w"]


def _tables(kind: str, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A whole table, and the same with gaps whose chance depends on the outcome and on z."""
    z = rng.normal(size=N_ROWS)
    x, is_b = z / 2 + rng.normal(size=N_ROWS), z + rng.logistic(size=N_ROWS) > 0
    score = np.column_stack([x, z, is_b]) @ TRUTH + rng.logistic(size=N_ROWS)
    y = score if kind == "linear" else (score > 0).astype(int)
    whole = pd.DataFrame({"y": y, "x": x, "z": z, "g": np.where(is_b, "b", "a")})
    whole[NOISE] = rng.normal(size=(N_ROWS, len(NOISE)))
    side = np.where(score > 0, 1, -1)
    chances = {"x": expit(-1 + 0.7 * side * (1 + z)), "g": expit(-1.8 + 0.5 * side * z)}
    chances |= dict.fromkeys(NOISE, 0.4)
    gapped = {name: whole[name].mask(rng.random(N_ROWS) < p) for name, p in chances.items()}
    return whole, whole.assign(**gapped)


def _share(hits: list[float]) -> str:
    return f"{np.mean(hits):.1%} ± {np.std(hits) / np.sqrt(len(hits)):.1%}"


def _holds(table: pd.DataFrame) -> pd.Series:
    truth = TRUTH.reindex(table.index, fill_value=0.0)
    return (table.low <= truth) & (truth <= table.high)


def _bias_and_coverage(kind: str) -> Iterator[Row]:
    rng, errors, hits = np.random.default_rng([0, len(kind)]), defaultdict(list), defaultdict(list)
    for seed in range(REPEATS):
        whole, gapped = _tables(kind, rng)
        for name, data, options in [
            ("before any value is lost", whole, {}),
            ("complete cases", gapped, {}),
            ("imputed", gapped, {"impute": COMPLETIONS, "seed": seed}),
        ]:
            fit = getattr(om, kind)("y ~ x + z + g", data, threads=1, **options)
            table = fit.table().set_index("term").loc[TRUTH.index]
            errors[name].append((table.estimate / TRUTH - 1).to_numpy())
            hits[name].append(_holds(table).to_numpy())
    for name, found in errors.items():
        bias, rates = np.mean(found, axis=0), np.mean(hits[name], axis=0)
        note = f"bias of x, z, g: {', '.join(f'{each:+.1%}' for each in bias)}; "
        note += f"coverage: {', '.join(f'{each:.1%}' for each in rates)}"
        yield Row(f"{kind.capitalize()}, {REPEATS} samples: {name}", note=note)
    assert np.mean(hits["imputed"], axis=0).min() > 0.92
    assert np.mean(hits["complete cases"], axis=0).min() < 0.5


def _without_surcharges(choice: om.Selection) -> tuple[str, ...]:
    model, rows, selected = choice.full.model, choice.full.trained.rows, choice.best.model.selected
    scope = Scope(model.schema)
    space = replace(space_of(model, rows, scope, selected.request), surcharges=())
    return tuple(scope.labels[unit] for unit in search(space, selected.request, 1).best[0].subset)


def _chosen_noise() -> Iterator[Row]:
    rng, kept, held = np.random.default_rng(1), defaultdict(list), defaultdict(list)
    formula, rejected = f"y ~ x + z + g + {' + '.join(NOISE)}", []
    for seed in range(REPEATS):
        whole, gapped = _tables("logistic", rng)
        gapped["g"] = whole.g
        plain = om.logistic(formula, whole, threads=1)
        pooled = om.logistic(formula, gapped, impute=COMPLETIONS, seed=seed, threads=1)
        rejected.append(pooled.wald_test(NOISE).p < 0.05)
        for criterion in ("AIC", "BIC"):
            choice = om.select(pooled, criterion, top=1)
            for name, terms in [
                ("before any value is lost", om.select(plain, criterion, top=1).best.coef.index),
                ("imputed", choice.best.coef.index),
                ("stacked with no discount", _without_surcharges(choice)),
            ]:
                kept[criterion, name].append(np.isin(NOISE, terms).mean())
            for ci in ("selective", "wald") * (criterion == "AIC"):
                held[ci].append(_holds(choice.best.table(ci=ci).set_index("term")[1:]))
    for criterion in ("AIC", "BIC"):
        rates = [f"{name} {_share(hits)}" for (by, name), hits in kept.items() if by == criterion]
        yield Row(f"Noise terms with 40% missing that {criterion} keeps", note="; ".join(rates))
    for ci, found in held.items():
        every = pd.concat(found)
        note = f"all {every.mean():.1%}; noise {every[every.index.isin(NOISE)].mean():.1%}"
        yield Row(f"Coverage of the terms that AIC keeps: {ci} intervals", note=note)
    yield Row("A joint test of the three noise terms at 5% rejects", note=_share(rejected))


def run() -> Iterator[Row]:
    yield from _bias_and_coverage("logistic")
    yield from _bias_and_coverage("linear")
    yield from _chosen_noise()
