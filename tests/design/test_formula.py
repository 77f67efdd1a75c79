from dataclasses import replace

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.design.encoding import encode
from oddsmith.design.formula import read_formula
from oddsmith.design.learning import learn_schema
from oddsmith.design.tables import MemoryTable
from oddsmith.io.user_data import NamedColumns, Wanted

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {name: RNG.random(60) + 0.5 for name in "yab"}
    | {"g": RNG.choice(list("uvw"), 60), "h": RNG.choice(["no", "yes"], 60)}
    | {"k": RNG.choice([2, 10, 1], 60)}
)
ATOMS = ["a", "b", "g", "h", "C(k)", "log(a)", "I(a ** 2)", "poly(b, 2)", "scale(a)", "I(a > b)"]


def design(text, data=DATA, codes_as_r=True):
    formula = read_formula(text, list(data)).formula
    frame = NamedColumns(data).frame(Wanted({name: name for name in data}))
    schema = learn_schema(formula, MemoryTable(frame), lambda frame: None, list(data))
    schema = replace(schema, codes_as_r=codes_as_r)
    return pd.DataFrame(encode(schema, frame).dense(), columns=schema.names)


def generate(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    if rng.random() < 0.1:
        return f"({' + '.join(rng.choice(ATOMS, 3, replace=False))})^2"
    operator = rng.choice([" + ", " + ", " + ", " - ", "*", ":", "/"])
    joined = generate(rng, depth - 1) + operator + generate(rng, depth - 1)
    return f"({joined})" if rng.random() < 0.5 else joined


@pytest.mark.parametrize("seed", range(150))
def test_generated_formulas_give_formulaics_columns(seed):
    rng = np.random.default_rng(seed)
    right = (
        rng.choice(["", "", "0 + "])
        + "b + " * (seed % 2)
        + generate(rng, 2)
        + rng.choice(["", "", " - 1"])
    )
    wanted, ours = formulaic.model_matrix(right, DATA), design(f"y ~ {right}", codes_as_r=False)
    assert list(ours) == list(wanted), right
    assert_allclose(ours, wanted.to_numpy(float).reshape(ours.shape), atol=1e-12)
    formula = read_formula(f"y ~ {right}", list(DATA)).formula
    assert read_formula(str(formula), list(DATA)).formula == formula


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("y ~ .", "y ~ a + b + g + h + k"),
        ("y~factor(k)+I(a^2)-1", "y ~ 0 + C(k) + I(a ** 2)"),
        ("log(y) ~ . - G - k + I(A^2) + offset(b)", "log(y) ~ A + h + I(A ** 2) + offset(b)"),
        ("y ~ I(-a^2 + (a - b) / 2 - (a - 1))", "y ~ I(-a ** 2 + (a - b) / 2 - (a - 1))"),
        ("y ~ I(2^-a) + I((-a)^2)", "y ~ I(2 ** (-a)) + I((-a) ** 2)"),
        ('y ~ C(g, ref="v"):a + np.log(b)', "y ~ log(b) + C(g, ref='v'):a"),
    ],
)
def test_both_spellings_are_read(text, written):
    assert str(read_formula(text, list(DATA)).formula) == written


@pytest.mark.parametrize(
    ("right", "names"),  # colnames(model.matrix(...)) in R
    [
        ("a:b + a:g", ["Intercept", "a:b", "a:g[T.v]", "a:g[T.w]"]),
        ("a:g + a:b", ["Intercept", "a:g[u]", "a:g[v]", "a:g[w]", "a:b"]),
        ("0 + a:b + a:h", ["a:b", "a:h[no]", "a:h[yes]"]),
    ],
)
def test_a_margin_within_an_earlier_term_is_coded_as_in_r(right, names):
    assert list(design(f"y ~ {right}")) == names


def test_a_formula_that_takes_long_to_expand_is_refused(monkeypatch):
    monkeypatch.setattr("oddsmith.design.limits.EXPANSION_STEPS", 1000)
    with pytest.raises(om.OddsmithError, match="more than 1,000 terms, counting repeats"):
        read_formula("y ~ " + " + ".join([".^3"] * 20), list(DATA))


def test_unusual_names_work_in_backticks():
    data = DATA.rename(columns={"a": "max hr", "b": "a.b", "k": "2h", "h": "C"})
    names = list(design("y ~ `max hr` + log(`max hr`) + a.b + `2h` + C + C(g)", data))
    assert names[1:6] == ["max hr", "log(`max hr`)", "a.b", "2h", "C[T.yes]"]


def test_a_reference_level_can_be_chosen():
    assert list(design("y ~ C(k, ref=2)")) == ["Intercept", "C(k, ref=2)[T.1]", "C(k, ref=2)[T.10]"]


def test_a_power_of_integers_is_a_power():
    data = pd.DataFrame({"y": [0, 1], "n": [3, 4_000_000_000]})
    assert design("y ~ 0 + I(n^2) + I(n**3)", data).to_numpy().tolist() == [
        [9, 27],
        [1.6e19, 6.4e28],
    ]


def test_labels_can_be_compared():
    wanted = (DATA["g"] != "u") & (DATA["a"] > 1)
    assert_allclose(design("y ~ 0 + I(g != 'u' & a > 1)").iloc[:, 0], wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a + a^2", r"write I\(a\^2\)"),
        ("y ~ a + a**2", r"write I\(a\^2\)"),
        ("y ~ __import__('os')", "no function '__import__'"),
        ("cbind(s, n - s) ~ x", "trials="),
        ("y ~ lg(a)", "Did you mean 'log'"),
        ("y ~ a b", "backticks"),
        ("y ~ (a + b", "ends after"),
        ("y ~ a > 1", r"write I\(a > 1\)"),
        ("y ~ 2 * a", r"inside I\(\)"),
        ("a + b", "not a formula"),
        ("y ~ y + a", "is the response"),
        ("y ~ log(g)", "used as a number"),
        ("y ~ log(a - 1)", "no finite value in the row with index"),
        ("y ~ poly(a)", r"poly\(x, 3\)"),
        ("y ~ poly(k, 3)", "at most 2"),
        ("y ~ log(poly(a, 2))", "term of its own"),
        ("y ~ C(g, ref='x')", "'u', 'v', 'w'"),
        ("y ~ I(h == 'yse')", "Did you mean 'yes'"),
        ("y ~ poly(a, 100000)", "from 1 to 30"),
        ("y ~ .^20", "from 1 to 8"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "nests"),
    ],
)
def test_a_mistake_gets_its_remedy(text, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.linear(text, DATA)
