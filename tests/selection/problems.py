"""Generated selection problems, and their answers by brute force through the public fits."""

import warnings
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np
import pandas as pd

import oddsmith as om
from oddsmith.selection.choosing import checked_request, space_of
from oddsmith.selection.scope import Scope

# Each piece: its terms, and for each the terms that it needs.
PIECES = {
    "numbers": {"a": [], "b": []},
    "factor": {"g": []},
    "interaction": {"a": [], "g": [], "a:g": ["a", "g"]},
    "cells": {"g": [], "h": [], "g:h": ["g", "h"]},  # one cell is empty
    "no margins": {"b:g": [], "b:h": []},
    "ladder": {"year": [], "I(year ** 2)": ["year"], "I(year ** 3)": ["year", "I(year ** 2)"]},
    "spline": {"d": [], "ns(d, 3)": ["d"]},  # which stands in its line's place
    "aliased": {"a": [], "b": [], "total": []},
    "nested": {"g": [], "region": []},
    "nearly aliased": {"a": [], "b": [], "rounded": []},
    "separating": {"flag": []},
    "constant": {"one": []},
}


@dataclass
class Case:
    kind: str
    data: pd.DataFrame
    needs: dict
    degree: int  # of poly(c, degree); 0 for none
    intercept: bool
    options: dict = field(default_factory=dict)

    def fit(self, terms, degree):
        terms = [*terms, *[f"poly(c, {degree})"] * (degree > 0)]
        if "ns(d, 3)" in terms:
            terms = [term for term in terms if term != "d"]
        formula = f"y ~ {' + '.join([str(int(self.intercept)), *terms])}"
        fit = om.linear if self.kind == "linear" else om.logistic
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", om.OddsmithWarning)
            return fit(formula, self.data, **self.options)

    def full(self):
        return self.fit(self.needs, self.degree)

    def all_fits(self):
        subsets = (
            terms
            for size in range(len(self.needs) + 1)
            for terms in combinations(self.needs, size)
            if all(set(self.needs[term]) <= set(terms) for term in terms)
        )
        return [self.fit(*pair) for pair in product(subsets, range(self.degree + 1))]


def space_for(fit):
    request = checked_request("aic", "exact", 1, (), None)
    return space_of(fit.model, fit.trained.rows, Scope(fit.model.schema), request)


def criterion_of(fit, criterion):
    if criterion != "aicc":
        return getattr(fit, criterion)
    spare = fit.n - fit.k - 1
    return fit.aic + 2 * fit.k * (fit.k + 1) / spare if spare > 0 else np.inf


def generate(seed, kind, most_terms=5):
    rng = np.random.default_rng([seed, len(kind)])
    n = int(rng.choice([45, 90, 250]))
    a, b, c, d = rng.normal(size=(4, n))
    b = 0.7 * a + 0.7 * b
    g, h = rng.integers(3, size=n), rng.integers(2, size=n)
    h[g == 2] = 0
    year = rng.integers(1990, 2021, n)
    signals = np.column_stack([a, b, c, c**2, np.abs(d), g == 1, h, a * (g == 2), year / 9 - 223])
    n_predictors = 2 if kind == "multinomial" else 1
    effects = rng.normal(size=(9, n_predictors)) * (rng.random((9, 1)) < 0.5)
    eta = (signals - signals.mean(axis=0)) @ effects * rng.choice([0.4, 1, 1, 8])
    if kind == "linear":
        y = eta[:, 0] + rng.normal(size=n)
    else:
        noise = rng.gumbel(size=(n, n_predictors + 1))
        y = (np.column_stack([np.zeros(n), eta]) + noise).argmax(axis=1)
        y[: n_predictors + 1] = np.arange(n_predictors + 1)
    data = pd.DataFrame({"y": y, "a": a, "b": b, "c": c, "d": d, "year": year, "one": 3.0})
    data["g"], data["h"] = np.array(list("pqr"))[g], np.array(list("uv"))[h]
    data["region"] = np.where(g == 0, "north", np.where(rng.random(n) < 0.5, "east", "west"))
    data["total"], data["rounded"] = a + b, (a - b).astype(np.float32).astype(float)
    data["flag"] = (y <= np.quantile(y, 0.3)) * (rng.random(n) < 0.2) * rng.uniform(1, 3, n)
    data["w"], data["o"] = rng.integers(1, 5, n), rng.normal(size=n) / 2

    needs = {}
    for name in rng.permutation(list(PIECES)):
        if len((needs | PIECES[name]).keys() - {"d"}) <= most_terms:
            needs |= PIECES[name]
    for term in ("b:g", "b:h"):
        if term in needs:
            needs[term] = [part for part in term.split(":") if part in needs]
    options = {name: name[0] for name in ("weights", "offset") if rng.random() < 0.35}
    if kind == "linear" and "weights" in options and rng.random() < 0.5:
        options["weight_kind"] = "precision"
    degree, intercept = int(rng.choice([0, 0, 2])), rng.random() < 0.75
    if "d" in needs and not intercept:  # without one, a spline's line is not the variable
        needs["ns(d, 3)"] = needs.pop("d")
    return Case(kind, data, needs, degree, intercept, options)
