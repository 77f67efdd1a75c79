"""Generated and damaged formulas give a result or an OddsmithError, never anything else."""

import random
import tracemalloc
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import oddsmith as om

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": _rng.normal(size=40),
        "x": _rng.normal(size=40),
        "z": _rng.integers(0, 4, 40),
        "g": _rng.choice(["a", "b", "c"], 40),
        "t": _rng.random(40) < 0.5,
        "max hr": _rng.uniform(1, 2, 40),
    }
)
COLUMNS = ["x", "z", "g", "t", "`max hr`"]
CONSTANTS = ["0", "1", "2", "2.5", "1e300", "'a'", "TRUE", "."]
FUNCTIONS = ["I", "I", "C", "factor", "log", "exp", "sqrt", "abs", "scale", "center", "offset"]
ARITHMETIC = ["+", "-", "*", "/", "^", "**", "<", "==", "!=", "&", "|"]
DEBRIS = [*"()[]`'\"~,=.:^*-!\\\0\n é²٣", "9" * 5000, "1e999", "9**9**9", "__import__", "ref="]


def value(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(COLUMNS * 3 + CONSTANTS)
    a, b = value(rng, depth - 1), value(rng, depth - 1)
    joined = f"{a} {rng.choice(ARITHMETIC)} {b}"
    call = f"{rng.choice(FUNCTIONS)}({a})"
    return rng.choice([joined, f"({joined})", call, rng.choice("-+!") + a])


def terms(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        inner = value(rng, rng.randrange(3))
        basis = f"{rng.choice(['poly', 'ns'])}({inner}, {rng.randrange(4)})"
        call = f"{rng.choice(FUNCTIONS)}({inner})"
        return rng.choice([*COLUMNS, call, call, basis, rng.choice(["0", "1", "C(z, ref=2)"])])
    joined = f"{terms(rng, depth - 1)} {rng.choice('++-*:/')} {terms(rng, depth - 1)}"
    return rng.choice([joined, joined, f"({joined})", f"({joined})^2"])


def damaged(rng, text):
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *DEBRIS]) + text[at + rng.randrange(3) :]
    return text


@pytest.mark.parametrize("seed", range(3))
def test_a_generated_formula_is_refused_or_fits_and_survives_saving(seed, tmp_path):
    rng, n_fitted = random.Random(seed), 0
    for _ in range(100):
        formula = f"y ~ {terms(rng, 2)}"
        try:
            fit = om.linear(formula, DATA)
        except om.OddsmithError:
            continue
        n_fitted += 1
        fit.save(tmp_path / "model.json")
        loaded = om.load(tmp_path / "model.json")
        assert str(loaded) == str(fit), formula
        assert loaded.predict(DATA).equals(fit.predict(DATA)), formula
    assert 20 < n_fitted < 100


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_formula_fits_or_is_refused(seed):
    rng, n_fitted = random.Random(seed), 0
    for _ in range(500):
        with suppress(om.OddsmithError):
            n_fitted += om.linear(damaged(rng, f"y ~ {terms(rng, 2)}"), DATA).n == len(DATA)
    assert 0 < n_fitted < 250


WIDE = pd.DataFrame(_rng.normal(size=(50, 60))).add_prefix("x").assign(y=range(50), g=range(50))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ poly(x0, 100000)", "from 1 to 30"),
        ("y ~ ns(x0, 100000)", "from 1 to 30"),
        ("y ~ .^20", "from 1 to 8"),
        ("y ~ .^8", "more than 20,000 terms"),
        ("y ~ " + "*".join(f"x{j}" for j in range(40)), "limit is 8"),
        ("y ~ " + ":".join(f"poly(x{j}, 20)" for j in range(8)), "more than 200,000 columns"),
        ("y ~ C(g):C(x0):C(x1):C(x2):C(x3)", "more than 200,000 columns"),
        ("y ~ " + "(" * 5000 + "x0" + ")" * 5000, "nests"),
        ("y ~ I(" + "-" * 5000 + "x0)", "nests"),
        ("y ~ I(" + "x0^" * 5000 + "2)", "nests"),
        ("y ~ " + "x0 + " * 50_000 + "x1", "characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_formula_past_a_limit_is_refused_before_allocating(formula, message):
    tracemalloc.start()
    try:
        with pytest.raises(om.OddsmithError, match=message):
            om.linear(formula, WIDE)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_response_of_100_000_classes_is_refused():
    data = pd.DataFrame({"y": [f"c{i}" for i in range(100_000)], "x": 1.0})
    with pytest.raises(om.OddsmithError, match="100,000 classes"):
        om.logistic("y ~ x", data)
