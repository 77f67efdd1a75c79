"""The equation, the SQL query, the contributions and the nomogram all give the predictions."""

import re
import sqlite3
from contextlib import closing
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import oddsmith as om
from oddsmith.inference.predictors import inputs_of
from oddsmith.report.plots.nomogram import nomogram_scales
from tests.io.kinds_of_fit import HEART, KINDS, X, data_for, fit_of

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

ROWS = HEART.dropna().assign(
    time=lambda rows: np.random.default_rng(0).uniform(1, 4, len(rows)),
    grade=lambda rows: pd.Categorical(1 + rows.index % 4),
    old=lambda rows: rows.age > 60,
)
FORMULAS = [
    "disease ~ age * sex + C(chest_pain, ref='typical') + C(vessels) + old + grade",
    "disease ~ 0 + st_slope:sex + age:sex",
    "disease ~ poly(age, 6) * sex + ns(rest_bp, 4) + poly(time, 2, raw=True)",
    "disease ~ poly(age, 2):ns(log(cholesterol), 2) + ns(time, 1) + ns(rest_bp, knots=[120, 140])",
    "disease ~ log(age) + log2(rest_bp) + log10(cholesterol) + log1p(st_depression) + sqrt(time)"
    " + exp(-time) + abs(center(max_heart_rate)) + scale(vessels) + offset(log(time))",
    "disease ~ I(rest_bp / age) + I(rest_bp / age^2 * 10 - time + +1) + I(-time^-0.5)",
    "disease ~ I(age > 50 & !(sex == 'MALE') | time <= 2) + C(rest_bp >= 130) + I(grade == 2)"
    " + I('flat' != st_slope) + I(high_sugar == exercise_angina) + I(grade == vessels)",
    "disease ~ cut(age, [0, 50, 63]) + cut(time, [2], right=False)"
    ":C(sex, levels=['male', 'female'])",
    "chest_pain ~ poly(age, 2) + sex * time",
]


def in_sqlite(fit, rows, table="data"):
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql(table, database, index_label="row id")
        return pd.read_sql(fit.to_sql(table, keep="row id"), database, index_col="row id").astype(
            float
        )


def predicted(fit, rows):
    if fit.model.response.has_classes:
        return fit.predict_proba(rows, unseen="nan")
    return fit.predict(rows, unseen="nan").to_frame()


def awkward_rows(names):
    """Training rows; then gaps in each column, extremes, and values with no prediction."""
    base = ROWS.astype({"grade": object, "old": object})[names]
    changes = [{name: None} for name in names] + [{"age": 20, "rest_bp": 70}, {"rest_bp": 260}]
    changes += [{"sex": "other"}, {"vessels": 7}, {"time": -1.5}, {"age": -1}, {"grade": 9}]
    changed = [base.iloc[0].to_dict() | change for change in changes]
    return pd.DataFrame([*base.to_dict("records"), *changed])[names]


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_query_predicts_as_the_library_does(formula):
    fit = om.logistic(formula, ROWS)
    rows = awkward_rows(list(inputs_of(fit.model)))
    expected = predicted(fit, rows)

    assert expected.isna().any(axis=None)
    assert_allclose(in_sqlite(fit, rows), expected, rtol=1e-9, atol=1e-250)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_fit_is_handed_over_or_refused(kind):
    fit, rows = fit_of(kind), HEART.assign(twice=HEART.twice + (HEART.index == 3))
    if fit.infinite:
        for hand_over in fit.to_sql, fit.equation, fit.explain, fit.plot.nomogram:
            with pytest.raises(om.OddsmithError, match="separated fit has no"):
                hand_over()
        return
    given, rows = (X, pd.DataFrame(X).add_prefix("x")) if data_for(kind) is X else (rows, rows)
    expected = predicted(fit, given)

    assert_allclose(in_sqlite(fit, rows), expected, rtol=1e-9)
    shares = fit.explain(given, unseen="nan")
    if shares.columns.nlevels > 1:
        for label in fit.coef.columns:
            assert_allclose(
                shares[label].sum(axis=1, min_count=1),
                np.log(expected[label] / expected[fit.baseline]),
            )
    elif fit.model.response.has_classes:
        assert_allclose(expit(shares.sum(axis=1, min_count=1)), 1 - expected[fit.baseline])
    else:
        assert_allclose(shares.sum(axis=1, min_count=1), expected.iloc[:, 0])
    assert " = " in fit.equation()


def test_ordered_classes_are_handed_over():
    fit = om.ordinal("vessels ~ ns(age, 2) + sex", ROWS)
    expected, cuts = fit.predict_proba(ROWS), fit.table()["estimate"].to_numpy()[-3:]

    assert_allclose(in_sqlite(fit, ROWS[["age", "sex"]]), expected)
    assert_allclose(expit(cuts[0] - fit.explain().sum(axis=1)), expected[0])
    assert f"exp(z - {cuts[1]:.6g})" in fit.equation()


def test_names_and_labels_stay_text_in_the_query():
    labels = ["it's", 'say "x"', "'); DROP TABLE data; --", "a\\", "é\n/*"]
    rows = pd.DataFrame(
        {
            'the "group"; --': np.resize(labels, len(ROWS)),
            "select": ROWS.age.to_numpy(),
            "x0": ROWS.time.to_numpy(),
            "y": ROWS.disease.map({"yes": 'o"k', "no": "n'o"}).to_numpy(),
        }
    )
    fit = om.logistic("y ~ .", rows)
    found = in_sqlite(fit, rows, 's0" --')

    assert list(found.columns) == ["p_n'o", 'p_o"k']
    assert_allclose(found, fit.predict_proba(rows), rtol=1e-12)
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(fit, rows.drop(columns="select"))


def test_the_query_reads_a_table_of_text_and_a_wide_one():
    fit = om.logistic("disease ~ age + old", ROWS)
    text = pd.DataFrame({"age": ["61", "", "n/a", "1e5"], "old": ["True", "0", "1", "false"]})
    numbers = {"age": [61, None, None, 1e5], "old": [True, False, True, False]}
    assert_allclose(in_sqlite(fit, text), fit.predict_proba(numbers), atol=1e-300)

    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1200))).add_prefix("x")
    fit = om.linear(wide, wide.x0.to_numpy(), ridge=1)
    assert_allclose(in_sqlite(fit, wide).predicted, fit.predict(wide))


@pytest.mark.parametrize(
    "terms",
    [
        "age * sex + C(vessels) + I(time > 2) + offset(time)",
        "poly(age, 4) * sex + ns(rest_bp, 4):log(time) + scale(cholesterol) + ns(time, 1)",
        "ns(st_depression, 3) + poly(age / 10, 2, raw=True) + ns(tied, 5) - 1",
    ],
)
def test_the_equation_gives_the_log_odds(terms):
    rows = ROWS.assign(tied=ROWS.age.where(~ROWS.age.between(50, 60), 55))
    fit = om.logistic(f"disease ~ {terms}", rows)
    text = fit.equation(15).partition("\n\n")[0].removeprefix("z = ").replace("^", "**")
    code = re.sub(r"= ([a-z]+)\]", r"= '\1']", text).translate(str.maketrans("[]", "()"))

    found = eval(f"({code.replace(' = ', ' == ')})", {"max": np.maximum, "log": np.log, **rows})
    assert_allclose(found, logit(fit.predict_proba(rows).yes), atol=1e-8)


def test_contributions_are_shapley_values():
    fit = om.linear("cholesterol ~ ns(age, 2) * sex * time + I(rest_bp / age)", ROWS)
    row, table = ROWS.iloc[4].to_dict(), fit.explain(ROWS[4:5], at={"sex": "male"})
    typical = table.attrs["typical"]

    shares, orders = dict.fromkeys(typical, 0.0), list(permutations(typical))
    for order in orders:
        path = [typical | {name: row[name] for name in order[:k]} for k in range(len(order) + 1)]
        for name, gain in zip(order, np.diff(fit.predict(path)), strict=True):
            shares[name] += gain / len(orders)
    assert_allclose(table.iloc[0], [*fit.predict(typical), *shares.values()])


def test_reading_the_nomogram_gives_the_risk():
    fit = om.logistic("disease ~ poly(age, 3) + max_heart_rate * sex + chest_pain", ROWS)
    (_, *variables, total, risk), _ = nomogram_scales(fit.model, inputs_of(fit.model))

    def points(start, label):
        own = (s for s in variables if s.name.startswith(start) and label in s.labels)
        return next(scale.places[scale.labels.index(label)] for scale in own)

    patient = {"age": 70, "max_heart_rate": 140, "sex": "male", "chest_pain": "typical"}
    added = points("age", "70") + points("max_heart_rate (sex = male", "140")
    added += points("chest_pain", "typical")
    place, order = (
        np.interp(added, list(map(float, total.labels)), total.places),
        np.argsort(risk.places),
    )
    shares = np.array([float(label[:-1]) / 100 for label in risk.labels])
    read = np.interp(place, risk.places[order], logit(shares[order]))
    assert_allclose(expit(read), fit.predict_proba(patient).yes, rtol=1e-5)
    assert_allclose(max(scale.ends[1] for scale in variables), 100)
