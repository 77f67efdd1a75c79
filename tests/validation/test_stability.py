import numpy as np
import pandas as pd
import pytest

import oddsmith as om


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 80))
    return pd.DataFrame({"y": x + 0.15 * z + noise, "x": x, "z": z, "w": rng.integers(1, 4, 80)})


def test_rates_are_those_of_searching_each_bootstrap_sample(data):
    formula = "y ~ poly(x, 2) + z"
    choice = om.select(om.linear(formula, data, weights="w"), "aic")
    rates = choice.stability(12, seed=5)
    rng, winners = np.random.default_rng(5), []
    for _ in range(12):
        sample = data.loc[data.index.repeat(rng.multinomial(data.w.sum(), data.w / data.w.sum()))]
        winners.append(om.select(om.linear(formula, sample), "aic").table.terms[0])
    expected = {term: np.mean([term in won for won in winners]) for term in ("poly(x, 2)", "z")}
    assert 0 < rates.attrs["winner_rate"] == winners.count(choice.table.terms[0]) / 12 < 1
    assert 0 < min(expected.values()) < 1
    assert dict(zip(rates.term, rates.rate, strict=True)) == expected | {"x": 1}


def test_a_sample_may_lose_a_rare_class_or_level(data):
    data["k"] = np.where(data.index < 2, "rare", np.where(data.y > 0, "high", "low"))
    data["g"] = np.where(data.index % 40 == 3, "rare", "common")
    with pytest.warns(om.SeparationWarning):
        fit = om.logistic("k ~ x + g", data)
    rates = om.select(fit, "bic").stability(15).set_index("term")
    assert rates.rate["x"] > 0.9 > 0.2 > rates.rate["g"]
    assert rates.selected.to_dict() == {"x": True, "g": False}


def test_searches_that_are_cut_short_are_counted(data):
    with pytest.warns(om.OddsmithWarning, match="3 of the 3 searches"):
        om.select(om.linear("y ~ x + z", data), "aic").stability(3, time_limit=0)
