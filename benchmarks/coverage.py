"""A seeded simulation of how often 95% intervals hold the truth."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

import oddsmith as om
from benchmarks.harness import Row

TRUTH = {  # for the intercept, x and z, in each class but the baseline
    "binary": np.array([[-0.5, 0.8, -0.5]]),
    "multinomial": np.array([[-0.3, 0.8, -0.5], [0.2, -0.4, 0.6]]),
    "linear": np.array([[1.0, 0.8, -0.5]]),
}
POINT = {"x": 0.5, "z": 1.0}

Draw = Callable[[str, int, np.random.Generator], pd.DataFrame]


def _means(kind: str, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    eta = np.column_stack([np.ones(len(x)), x, z]) @ TRUTH[kind].T
    return eta if kind == "linear" else softmax(np.column_stack([0 * x, eta]), axis=1)


def _table(kind: str, x, z, noise: np.ndarray) -> pd.DataFrame:
    """`noise` is standard normal. For classes it picks a quantile, so the margins stay true."""

    means = _means(kind, x, z)
    picked = (ndtr(noise)[:, None] > means.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return pd.DataFrame({"x": x, "z": z, "y": means[:, 0] + noise if kind == "linear" else picked})


def independent(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    return _table(kind, rng.normal(size=n), rng.integers(0, 2, n) * 1.0, rng.normal(size=n))


def uneven(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """A linear model's noise grows with the size of x; a class has no variance of its own."""
    x, z = rng.normal(size=n), rng.integers(0, 2, n) * 1.0
    spread = 0.5 + np.abs(x) if kind == "linear" else np.ones(n)
    return _table(kind, x, z, spread * rng.normal(size=n)).assign(precision=spread**-2)


def clustered(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    group = np.arange(n) // 8
    x, noise = (rng.normal(size=(2, n)) + rng.normal(size=(2, n // 8))[:, group]) / np.sqrt(2)
    return _table(kind, x, (group % 2) * 1.0, noise).assign(group=group)


def sampled(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Rows with a high response are three times as likely to be drawn."""
    everyone = independent(kind, 2 * n, rng)
    chance = np.where(everyone.y > 0.5, 0.75, 0.25)
    return everyone.assign(weight=1 / chance)[rng.random(2 * n) < chance]


def counted(kind: str, n: int, rng: np.random.Generator) -> pd.DataFrame:
    x, z = rng.integers(-2, 3, n) * 1.0, rng.integers(0, 2, n) * 1.0
    return _table(kind, x, z, rng.normal(size=n)).round(1).value_counts().reset_index()


@dataclass(frozen=True)
class Case:
    name: str
    draw: Draw
    options: dict = field(default_factory=dict)
    n: int = 600
    ci: str = "wald"
    kinds: tuple[str, ...] = tuple(TRUTH)
    repeats: int = 400


_CLASSES = ("binary", "multinomial")
CASES = [
    Case("model-based", independent, repeats=1_500),
    Case("profile, 100 rows", independent, n=100, ci="profile", kinds=_CLASSES),
    Case("Firth profile, 60 rows", independent, {"firth": True}, 60, "profile", _CLASSES, 200),
    *(Case(cov.upper(), uneven, {"cov": cov}) for cov in ("hc0", "hc1", "hc2", "hc3")),
    Case("clustered", clustered, {"cluster": "group"}),
    Case("frequency weights", counted, {"weights": "count"}),
    Case("sampling weights", sampled, {"weights": "weight", "weight_kind": "sampling"}),
    Case(
        "precision weights",
        uneven,
        {"weights": "precision", "weight_kind": "precision"},
        kinds=("linear",),
    ),
]


def _holds(low, high, truth) -> np.ndarray:
    return (np.ravel(low) <= np.ravel(truth)) & (np.ravel(truth) <= np.ravel(high))


def _trial(case: Case, kind: str, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    data = case.draw(kind, case.n, rng)
    fit = (om.linear if kind == "linear" else om.logistic)("y ~ x + z", data, **case.options)
    table = fit.table(ci=case.ci)
    yield case.name, _holds(table.low, table.high, TRUTH[kind])
    if case is not CASES[0]:
        return
    shown, x, z = slice(int(kind == "binary"), None), data.x.to_numpy(), data.z.to_numpy()
    slope = (_means(kind, x + 1e-6, z) - _means(kind, x - 1e-6, z)).mean(axis=0) / 2e-6
    effects = fit.marginal_effects().query("term == 'x'")
    yield "marginal effects", _holds(effects.low, effects.high, slope[shown])
    _, low, high = fit.predict_interval(POINT).to_numpy().reshape(-1, 3).T
    mean = _means(kind, np.array([POINT["x"]]), np.array([POINT["z"]]))[0, shown]
    yield "predicted means", _holds(low, high, mean)
    if kind == "linear":
        new = independent(kind, 20, rng)
        bounds = fit.predict_interval(new, kind="prediction")
        yield "new values", _holds(bounds.low, bounds.high, new.y)


def run() -> Iterator[Row]:
    for number, case in enumerate(CASES):
        repeats = case.repeats
        rates: dict[str, list[str]] = defaultdict(list)
        for kind in case.kinds:
            rng, hits = np.random.default_rng([number, len(kind)]), defaultdict(list)
            for _ in range(repeats):
                for name, holds in _trial(case, kind, rng):
                    hits[name].append(holds.mean())
            for name, shares in hits.items():
                rate, error = np.mean(shares), np.std(shares) / np.sqrt(repeats)
                # Small samples may miss by a point or so; a wrong formula misses by far more.
                assert abs(rate - 0.95) < 0.01 + 3 * error, f"{name}, {kind}: {rate:.1%}"
                rates[name].append(f"{kind} {rate:.1%} ± {error:.1%}")
        for name, found in rates.items():
            yield Row(f"95% coverage in {repeats:,} samples: {name}", note=", ".join(found))
