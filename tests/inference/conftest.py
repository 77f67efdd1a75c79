import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def study():
    """A response of each kind, on numbers, factors, weights and clusters."""
    rng, n = np.random.default_rng(1), 160
    data = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n),
            "u": rng.normal(size=n),
            "g": rng.choice(["a", "b", "c"], n),
            "flag": rng.random(n) < 0.4,
            "repeats": rng.integers(1, 4, n),
            "w": rng.uniform(0.3, 3, n),
            "site": rng.integers(0, 25, n),
            "shift": rng.normal(0, 0.3, n),
            "tries": rng.integers(1, 5, n),
        }
    )
    risk = 0.5 * (data.x - 3) + 0.4 * data.u + 0.6 * (data.g == "b")
    return data.assign(
        binary=(risk + rng.logistic(size=n) > 0).astype(int),
        multi=np.array(["hi", "lo", "mid"])[np.digitize(risk + rng.logistic(size=n), [-0.7, 0.7])],
        value=risk + rng.normal(size=n) * data.x / 3,
        wins=rng.binomial(data.tries, 1 / (1 + np.exp(-risk))),
        year=2000 + 2 * data.x,
        rare=((np.arange(n) % 8 == 0) & (risk > 0)).astype(float),
    )


@pytest.fixture(params=["binary", "multi", "value"])
def fit_terms(request, study):
    """Fit each kind of model to the right side of a formula."""
    import oddsmith as om

    def fit(terms, data=study, **options):
        model = om.linear if request.param == "value" else om.logistic
        return model(f"{request.param} ~ {terms}", data, **options)

    fit.response = request.param
    return fit
