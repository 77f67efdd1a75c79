import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith as om
from oddsmith.sklearn import (
    BestSubsetSelector,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
)


def problem(n_classes=2, n=150, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.3
    scores = X[:, :3] @ rng.normal(size=(3, n_classes)) + rng.gumbel(size=(n, n_classes))
    return X, np.array(list("abcd"))[scores.argmax(axis=1)], rng.uniform(0, 3, n)


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegressionCV(Cs=2, cv=3),
        LinearRegression(),
        BestSubsetSelector(),
    ]
)
@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning", "ignore:No features were")
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ours", [LogisticRegression, LogisticRegressionCV, LinearRegression])
def test_every_parameter_of_scikit_learns_is_accepted(ours):
    theirs = getattr(linear_model, ours.__name__)().get_params()
    assert set(theirs) <= set(ours().get_params())


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_c(alpha, C):
    X, y, _ = problem()
    by_alpha, by_c = LogisticRegression(alpha=alpha), LogisticRegression(C=C)
    assert_array_equal(by_alpha.fit(X, y).coef_, by_c.fit(X, y).coef_)
    with pytest.raises(om.OddsmithError, match="only one"):
        LogisticRegression(alpha=alpha, C=C).fit(X, y)


def test_a_huge_c_is_no_penalty():
    X, y, _ = problem()
    assert LogisticRegression(C=1e42).fit(X, y).fit_.se.notna().all()


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l1", 0.5), ("l2", 1), (None, 0.5)])
def test_a_penalty_that_contradicts_the_ratio_is_refused(penalty, l1_ratio):
    with pytest.raises(om.OddsmithError, match="contradicts"):
        LogisticRegression(penalty, l1_ratio=l1_ratio).fit(*problem())


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_float32_stays_float32_and_sparse_coefficients_predict_alike(storage):
    X, y, _ = problem(3)
    X = storage(X.astype(np.float32))
    model = LogisticRegression(C=0.1, l1_ratio=1).fit(X, y)
    shares, coef = model.predict_proba(X), model.coef_
    assert shares.dtype == coef.dtype == np.float32
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_allclose(model.predict_proba(X), shares, rtol=1e-5)
    assert_array_equal(model.densify().coef_, coef)


def test_class_weights_are_not_frequencies():
    X, y, _ = problem()
    weighted = LogisticRegression(C=np.inf, class_weight={"a": 10, "b": 10}).fit(X, y)
    assert_allclose(weighted.fit_.se, om.logistic(X, y, cov="hc0").se, rtol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"fit_intercept": False, "refit": False, "use_legacy_attributes": False},
        {"l1_ratios": [0.2, 1], "use_legacy_attributes": False},
        {"l1_ratios": [0.2, 1], "scoring": "accuracy"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_cross_validation_is_scikit_learns(n_classes, options):
    X, y, weights = problem(n_classes)
    options = {"Cs": [1, 0.05, 0.2], "cv": 3, "scoring": "neg_log_loss", "tol": 1e-9} | options
    solver = "saga" if "l1_ratios" in options else "newton-cg"
    peer = linear_model.LogisticRegressionCV(
        solver=solver, max_iter=10**5, random_state=0, **options
    )
    ours = LogisticRegressionCV(**options).fit(sparse.csr_array(X), y, weights)
    peer.fit(X, y, weights)
    for name in ("C_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        found, expected = getattr(ours, name), getattr(peer, name)
        if isinstance(expected, dict):
            found, expected = [found[key] for key in expected], list(expected.values())
        assert_allclose(found, expected, atol=1e-4, strict=True)
    assert ours.n_iter_.shape == peer.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(peer.score(X, y), abs=1e-5)


def test_a_fold_may_lack_a_class():
    X, y, _ = problem()
    y[0] = "z"
    with pytest.warns(UserWarning, match="least populated"):
        model = LogisticRegressionCV(Cs=3, scoring="neg_brier_score").fit(X, y)
    assert np.isfinite(model.scores_["z"]).all()


def test_positive_coefficients_are_refused():
    X, _, y = problem()
    with pytest.raises(om.OddsmithError, match="positive=True"):
        LinearRegression(positive=True).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])  # with 4, the lasso has ties
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf},
        {"C": 0.05, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {"a": 3.5}},
        {"C": 0.1, "l1_ratio": 1},
        {"C": 0.1, "l1_ratio": 0.4},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Setting penalty=None")
def test_logistic_is_scikit_learns_model(n_classes, storage, options):
    X, y, weights = problem(n_classes)
    solver = "saga" if "l1_ratio" in options else "newton-cg"
    peer = linear_model.LogisticRegression(solver=solver, tol=1e-11, max_iter=10**5, **options)
    peer.set_params(random_state=0).fit(X, y, weights)

    ours = LogisticRegression(**options).fit(storage(X), y, weights)

    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    assert_array_equal(ours.coef_ == 0, peer.coef_ == 0)
    assert_allclose(ours.predict_proba(storage(X)), peer.predict_proba(X), atol=1e-6)
    assert_allclose(ours.fit_.predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None, "max_iter": 1, "tol": 1}, {}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_older_spellings_give_the_same_converged_model(older, newer):
    X, y, _ = problem()
    first, second = (LogisticRegression(**options).fit(X, y) for options in (older, newer))
    assert_array_equal(first.coef_, second.coef_)


def test_the_second_sorted_class_is_the_event_whatever_its_name():
    X = pd.DataFrame({"max hr": np.arange(1.0, 9)})
    y = np.where([0, 0, 1, 0, 1, 0, 1, 1], "no", "maybe")
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(0.594084, abs=1e-6)
    assert model.fit_.se.iloc[1] == pytest.approx(0.432242, abs=1e-6)
    assert "max hr" in model.fit_.coef.index[1]


def test_separated_classes_warn_and_still_predict():
    X, y = np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2]
    with pytest.warns(om.SeparationWarning, match="Use a penalty"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert_allclose(model.predict_proba(X), np.eye(3)[y], atol=1e-12)


def test_a_class_without_weight_is_as_good_as_absent():
    X, y, _ = problem(4)
    weighted = LogisticRegression().fit(X, y, y != "a")
    dropped = LogisticRegression().fit(X[y != "a"], y[y != "a"])
    assert_array_equal(weighted.classes_, dropped.classes_)
    assert_allclose(weighted.coef_, dropped.coef_, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{"C": 0}, {"C": "1"}, {"l1_ratio": 2}, {"penalty": "l0"}, {"solver": "x"}], ids=str
)
def test_bad_parameters_are_named(options):
    with pytest.raises(om.OddsmithError, match=f"^{next(iter(options))} is"):
        LogisticRegression(**options).fit(*problem())


@pytest.mark.parametrize("n", [5, 12, 13, 80])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_linear_slopes_have_the_least_norm(n, storage, intercept):
    X, _, weights = problem(n=n, p=12)
    X[:, 3], X[:, 4] = 2 * X[:, 0] + X[:, 1], 7
    Y = np.random.default_rng(1).normal(size=(n, 2)) + X[:, :2]
    centre, level = (intercept * np.average(A, 0, weights) for A in (X, Y))
    roots = np.sqrt(weights)[:, None]
    expected = np.linalg.pinv((X - centre) * roots, 1e-10) @ ((Y - level) * roots)

    model = LinearRegression(fit_intercept=intercept).fit(storage(X), Y, weights)

    assert_allclose(model.coef_, expected.T, atol=1e-7)
    assert_allclose(model.intercept_, level - centre @ expected, atol=1e-7)


def test_wide_slopes_ignore_a_large_shift():
    X, _, y = problem(n=8, p=20)
    assert_allclose(*(LinearRegression().fit(X + shift, y).coef_ for shift in (0, 1e6)), atol=1e-7)


@pytest.mark.parametrize("kind", ["logistic", "linear"])
def test_the_selector_keeps_the_best_of_all_subsets(kind):
    X, labels, noise = problem()
    y = (labels == "b") * 1 if kind == "logistic" else np.round(9 * (X[:, 1] - X[:, 4] + noise))

    def bic(subset):
        design = sm.add_constant(X[:, subset])
        return (
            sm.Logit(y, design).fit(disp=0) if kind == "logistic" else sm.OLS(y, design).fit()
        ).bic

    best = min((list(c) for size in range(1, 7) for c in combinations(range(6), size)), key=bic)
    selector = BestSubsetSelector().fit(X, y)
    assert selector.get_support(indices=True).tolist() == best
    assert selector.selection_.proven


def test_the_selector_keeps_features_by_name_or_position():
    X, y, _ = problem()
    frame = pd.DataFrame(X, columns=["a", "b", "c", "d d", "e-1", "f"])
    selector = BestSubsetSelector(keep=["d d", 4]).set_output(transform="pandas")
    assert list(selector.fit_transform(frame, y))[-2:] == ["d d", "e-1"]
    with pytest.raises(om.OddsmithError, match="keep has 6"):
        BestSubsetSelector(keep=[6]).fit(X, y)


def test_a_grid_search_over_a_pipeline_scores_as_scikit_learns_does():
    X, y, _ = problem(3)
    grid = {"bestsubsetselector__criterion": ["aic", "bic"], "logisticregression__C": [0.01, 1]}
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), BestSubsetSelector(), last),
            grid,
            cv=2,
            scoring="neg_log_loss",
            error_score="raise",
        ).fit(X, y)
        for last in (LogisticRegression(), linear_model.LogisticRegression(tol=1e-10))
    )
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (ours, theirs)), 1e-6)


def test_importing_oddsmith_imports_nothing_heavy():
    code = "import sys, oddsmith.images; print({'sklearn', 'torch', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
