import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import oddsmith as om

R_QUALITY = [-95.8210094569, 229.6420189137, 299.8229295510]
R_MALE = [1.5460138110539, 0.529996039885]
TABLES = {
    "path": lambda path: path,
    "pandas": pd.read_csv,
    "objects": lambda path: pd.read_csv(path).astype(object),
    "nullable": lambda path: pd.read_csv(path).convert_dtypes(),
    "arrow-backed": lambda path: pd.read_csv(path, dtype_backend="pyarrow"),
    "polars": pl.read_csv,
    "lazy": pl.scan_csv,
    "categorical": lambda path: pl.read_csv(path).cast({pl.String: pl.Categorical}),
    "arrow": lambda path: pa.table(pd.read_csv(path)),
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_rs_heart_model(heart_path, kind):
    data = TABLES[kind](heart_path)
    fit = om.logistic("disease ~ .", data)
    assert (fit.n, fit.k, fit.dropped_rows) == (297, 19, 6)
    assert_allclose([fit.loglik, fit.aic, fit.bic], R_QUALITY, rtol=1e-10)
    assert_allclose([fit.coef["sex[T.male]"], fit.se["sex[T.male]"]], R_MALE, rtol=1e-7)
    assert fit.predict(data).isna().sum() == 6


def test_a_polars_enum_declares_its_order(heart_path):
    data = pl.read_csv(heart_path).cast({"sex": pl.Enum(["male", "female"])})
    assert "sex[T.female]" in om.logistic("disease ~ sex", data).coef


def test_arrays_and_frames_give_the_model_of_the_formula(heart):
    wanted, X = om.logistic("disease ~ age + rest_bp", heart), heart[["age", "rest_bp"]]
    for given in (X, X.astype(float), X.to_numpy(), X.to_numpy().tolist(), pl.from_pandas(X)):
        fit = om.logistic(given, heart["disease"])
        assert_allclose(fit.coef, wanted.coef)
        assert_allclose(fit.predict_proba(given), wanted.predict_proba(heart))
    mixed = om.logistic(heart.drop(columns="disease"), heart["disease"].tolist())
    pd.testing.assert_series_equal(mixed.coef, om.logistic("disease ~ .", heart).coef)


def test_inputs_are_never_modified(heart):
    before, X = heart.copy(), heart[["age", "rest_bp"]].to_numpy(float)
    X.flags.writeable = False
    om.logistic("disease ~ scale(age) + . - age", heart).predict(heart)
    om.linear(X, X[:, 0] ** 2, weights=X[:, 1], offset=X[:, 0]).predict(X, offset=X[:, 0])
    pd.testing.assert_frame_equal(heart, before)


def test_a_response_in_another_order_is_refused(heart):
    with pytest.raises(om.OddsmithError, match="another order"):
        om.logistic(heart[["age"]], heart["disease"].sort_values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("y ~ x",), "Give a formula and data"),
        ((pd.DataFrame({"x": [1]}), "y ~ x"), "formula comes first"),
        (("y ~ x", np.ones((3, 2))), "named columns"),
        ((np.ones((4, 2, 2)), [0, 1, 0, 1]), "Reshape"),
        ((np.ones((4, 2)), np.eye(4)), "one value for each row"),
        ((np.ones((4, 2)), [0, 1]), "y has 2 values"),
    ],
)
def test_arguments_of_the_wrong_kind_are_explained(arguments, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic(*arguments)


@pytest.mark.parametrize("intercept", [True, False])
def test_an_arrays_terms_are_made_only_when_they_are_asked_for(intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 12)), rng.integers(2, size=60)
    named = pd.DataFrame(X).add_prefix("x")
    fit, expected = (om.logistic(x, y, ridge=0.1, intercept=intercept) for x in (X, named))
    formula = fit.model.schema.formula

    assert "terms" not in vars(formula)
    assert formula.predictors_among({"x11", "x12", "x02", "x2", "y"}) == ["x2", "x11"]
    assert pickle.loads(pickle.dumps(fit)).formula == expected.formula
    assert formula == expected.model.schema.formula
    pd.testing.assert_series_equal(fit.coef, expected.coef, rtol=1e-9)
