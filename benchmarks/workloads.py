"""The synthetic data of the speed table. Columns are correlated, and differ in scale and centre."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

CORRELATION = 0.6  # of neighbouring columns


@dataclass(frozen=True)
class Columns:
    rng: np.random.Generator
    standard: np.ndarray
    measured: np.ndarray

    @classmethod
    def draw(cls, n_rows: int, n_columns: int, seed: int) -> "Columns":
        rng = np.random.default_rng(seed)
        shocks = rng.standard_normal((n_rows, n_columns))
        shocks[:, 1:] *= np.sqrt(1 - CORRELATION**2)
        standard = lfilter([1], [1, -CORRELATION], shocks)
        units = 10 ** rng.uniform(-1, 1, n_columns)
        measured = np.add(standard, rng.uniform(-2, 2, n_columns), out=shocks)
        measured *= units
        return cls(rng, standard, measured)

    def signal(self, size: float, *classes: int) -> np.ndarray:
        return self.standard @ (size * self.rng.standard_normal((self.standard.shape[1], *classes)))

    def events(self, log_odds: np.ndarray) -> np.ndarray:
        return self.rng.random(len(log_odds)) < expit(log_odds)


def binary(
    n: int = 1_000_000, p: int = 100, seed: int = 0, intercept: float = -1
) -> tuple[np.ndarray, np.ndarray]:
    columns = Columns.draw(n, p, seed)
    return columns.measured, columns.events(columns.signal(1.5 / p**0.5) + intercept).astype(float)


def linear(n: int = 1_000_000, p: int = 100, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    columns = Columns.draw(n, p, seed)
    return columns.measured, columns.signal(1) + columns.rng.normal(0, 3, n)


def multinomial(
    n: int = 200_000, p: int = 50, k: int = 7, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    columns = Columns.draw(n, p, seed)
    utility = columns.signal(1.2 / p**0.5, k) + columns.rng.normal(0, 0.5, k)
    return columns.measured, (utility + columns.rng.gumbel(size=(n, k))).argmax(axis=1)


def ordinal(n: int = 200_000, p: int = 50, k: int = 7) -> tuple[np.ndarray, np.ndarray]:
    columns = Columns.draw(n, p, 0)
    latent = columns.signal(1.2 / p**0.5) + columns.rng.logistic(size=n)
    return columns.measured, np.digitize(latent, np.linspace(-2.5, 2.5, k - 1))


def matched(n_sets: int = 100_000, size: int = 4, p: int = 20) -> tuple[np.ndarray, ...]:
    """The columns, whether each row is its set's one case, and the sets."""
    columns = Columns.draw(n_sets * size, p, 0)
    utility = columns.signal(1 / p**0.5) + columns.rng.gumbel(size=n_sets * size)
    is_case = utility.reshape(-1, size).argmax(axis=1)[:, None] == np.arange(size)
    return columns.measured, is_case.ravel().astype(int), np.arange(n_sets * size) // size


def mixed(n: int = 1_000_000, seed: int = 0) -> tuple[pd.DataFrame, str]:
    """Ten numeric columns, and factors of 5 to 1,000 levels: 1,270 columns in all."""
    columns = Columns.draw(n, 10, seed)
    rng, log_odds = columns.rng, columns.signal(0.3) - 0.5
    table = pd.DataFrame(columns.measured).add_prefix("x")
    for number, n_levels in enumerate([5, 10, 50, 200, 1_000]):
        popularity = rng.uniform(0.5, 2, n_levels)
        codes = rng.choice(n_levels, n, p=popularity / popularity.sum())
        log_odds += rng.normal(0, 0.3, n_levels)[codes]
        labels = [f"L{level:04}" for level in range(n_levels)]
        table[f"c{number}"] = pd.Categorical.from_codes(codes, labels)
    return table.assign(y=columns.events(log_odds).astype(int)), "y ~ ."
