import numpy as np
import pandas as pd
import pytest

import oddsmith as om


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 200))
    groups = rng.choice(list("abc"), 200)
    return pd.DataFrame({"y": x**2 + noise, "x": x, "z": z, "g": groups, "max hr": np.exp(z)})


def offered(formula, data, **options):
    return set(om.select(om.linear(formula, data), "aic", top=100, **options).table.terms)


@pytest.mark.parametrize(
    ("formula", "models"),
    [
        ("poly(x, 3)", ["", "x", "poly(x, 2)", "poly(x, 3)"]),
        ("poly(x, 2, raw=True)", ["", "x", "poly(x, 2, raw=True)"]),
        ("I(x^3) + x + I(x*x)", ["", "x", "x + I(x * x)", "I(x ** 3) + x + I(x * x)"]),
        ("exp(x) + I(exp(x)^2)", ["", "exp(x)", "exp(x) + I(exp(x) ** 2)"]),
        ("ns(x, 3)", ["", "x", "ns(x, 3)"]),
        ("ns(x - z, 1)", ["", "I(x - z)"]),
        ("0 + poly(x, 2)", ["", "poly(x, 1)", "poly(x, 2)"]),
        ("0 + ns(x, 2)", ["", "ns(x, 2)"]),
        ("x + ns(x, 2)", ["", "x", "ns(x, 2)", "x + ns(x, 2)"]),
        ("x * g", ["", "x", "g", "x + g", "x + g + x:g"]),
        ("g / x", ["", "g", "g + g:x"]),
        ("0 + x + g", ["", "x", "g", "x + g"]),
    ],
)
@pytest.mark.filterwarnings("ignore::oddsmith.errors.AliasWarning")
def test_the_models_on_offer(formula, models, data):
    expected = {tuple(filter(None, model.split(" + "))) for model in models}
    assert offered(f"y ~ {formula}", data) == expected


def test_an_interaction_with_a_polynomial_needs_all_its_degrees(data):
    models = offered("y ~ poly(x, 2) * g", data)
    assert [m for m in models if "poly(x, 2):g" in m] == [("poly(x, 2)", "g", "poly(x, 2):g")]
    assert len(models) == 7


def test_the_winner_reads_with_its_own_degree_and_predicts(data):
    best = om.select(om.linear("y ~ poly(x, 8) + z", data), "bic").best
    assert best.formula == "y ~ poly(x, 2)"
    direct = om.linear("y ~ x + I(x^2)", data)
    np.testing.assert_allclose(best.predict({"x": [3.0]}), direct.predict({"x": [3.0]}))


@pytest.mark.parametrize(
    ("keep", "always"),
    [
        ("g:z", {"z", "g", "z:g"}),
        ("I(x^2)", {"x", "I(x ** 2)"}),
        (["Max HR", "x"], {"log(`max hr`)", "x"}),
        ("x + z", {"x", "z"}),
    ],
)
def test_kept_terms_bring_those_that_they_need(keep, always, data):
    data["max hr"] += data.x**2
    models = offered("y ~ x + I(x^2) + z * g + log(`max hr`)", data, keep=keep)
    assert set.intersection(*map(set, models)) == always


@pytest.mark.parametrize("basis", ["poly(z, 4)", "ns(z, 4)", "ns(z, 2) * g", "poly(z, 1)"])
def test_a_straight_effect_is_the_plain_variable(basis, data):
    data["y"] += data.z
    choice = om.select(om.linear(f"y ~ {basis}", data), "bic", top=100)
    pd.testing.assert_series_equal(choice.best.coef, om.linear("y ~ z", data).coef)
    np.testing.assert_allclose([fit.bic for fit in choice.fits], choice.table.criterion)


def test_interactions_whose_columns_depend_on_each_other_are_refused(data):
    with pytest.raises(om.OddsmithError, match="lower-order term"):
        offered("y ~ x:z + x:g", data)


def test_a_degree_can_be_kept(data):
    for first in ("x", "poly(x, 1)"):
        assert offered("y ~ poly(x, 2)", data, keep=first) == {("x",), ("poly(x, 2)",)}
    assert offered("y ~ poly(x, 3)", data, keep="poly(x, 2)") == {("poly(x, 2)",), ("poly(x, 3)",)}
    assert offered("y ~ poly(x, 3)", data, keep="poly(x, 3)") == {("poly(x, 3)",)}


def test_keeping_an_unknown_term_is_refused(data):
    with pytest.raises(om.OddsmithError, match="Did you mean 'max hr'"):
        offered("y ~ x + `max hr`", data, keep="max h")


def test_kept_terms_in_one_text_get_the_way_to_list_them(small):
    with pytest.raises(om.OddsmithError, match="--keep a --keep b"):
        om.select(om.logistic("y ~ x + w", small), "aic", keep="x,w")
