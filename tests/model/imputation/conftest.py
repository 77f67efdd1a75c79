import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def whole():
    """Related predictors of every type, and an outcome of every kind."""
    rng, n = np.random.default_rng(0), 300
    z = rng.normal(size=n)
    x, g = z + rng.normal(size=n) / 2, np.digitize(z + rng.normal(size=n), [-0.6, 0.6])
    v = x + (g == 1) + rng.logistic(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.array(["a", "b", "c"])[g],
            "k": rng.integers(1, 4, n),
            "v": v,
            "y": np.where(v > 0, "yes", "no"),
            "grade": pd.cut(v, [-99, -1, 1, 99], labels=["low", "middle", "high"]),
            "w": rng.integers(1, 4, n),
            "shift": rng.normal(size=n) / 5,
            "site": np.arange(n) // 10,
        }
    )


@pytest.fixture
def gapped(whole):
    rng = np.random.default_rng(1)
    return whole.assign(**{c: whole[c].mask(rng.random(len(whole)) < 0.2) for c in "xgk"})
