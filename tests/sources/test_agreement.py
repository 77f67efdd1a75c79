"""One suite for all sources: each must give the answer that memory gives."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.design.tables import MemoryTable

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

TERMS = "poly(age, 2) + dose * ward + C(stage) + smoker"

CASES = {
    "binary": (om.logistic, f"ill ~ {TERMS}", {"weights": "count", "offset": "exposure"}),
    "multinomial": (om.logistic, f"grade ~ {TERMS}", {"weights": "count"}),
    "linear": (om.linear, f"score ~ {TERMS}", {"weights": "spread", "weight_kind": "precision"}),
    "trials": (om.logistic, "count ~ ns(age, 2) + scale(dose)", {"trials": "tries"}),
    "aliased binary": (om.logistic, "ill ~ age + months + ward", {}),
    "aliased multinomial": (om.logistic, "grade ~ age + months", {}),
    "aliased linear": (om.linear, "score ~ 0 + ward + age + months", {}),
    "badly conditioned": (om.linear, "score ~ year + I(year^2)", {}),
    "separated binary": (om.logistic, "ill ~ age + marker + ward", {}),
    "separated multinomial": (om.logistic, "grade ~ age + marker", {}),
    "firth": (om.logistic, "ill ~ age + marker", {"firth": True}),
    "ridge binary": (om.logistic, "ill ~ age + dose + ward", {"ridge": 0.05}),
    "ridge multinomial": (om.logistic, "grade ~ age + ward", {"ridge": 0.05, "weights": "spread"}),
    "lasso multinomial": (om.logistic, "grade ~ age + dose + ward", {"lasso": 0.02}),
    "elastic net linear": (om.linear, "score ~ age + dose + ward", {"lasso": 0.1, "ridge": 0.1}),
    "chosen lasso linear": (om.linear, "score ~ age + dose + ward", {"lasso": "bic"}),
    "hc3 binary": (om.logistic, "ill ~ age + ward", {"cov": "hc3"}),
    "sampling weights": (
        om.linear,
        "score ~ age",
        {"weights": "spread", "weight_kind": "sampling"},
    ),
    "clustered multinomial": (om.logistic, "grade ~ age + ward", {"cluster": "site"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_equals_the_one_in_memory(case, place, patients, assert_same_fit):
    fit_model, formula, options = CASES[case]
    data, where = place.keep(patients)

    found = fit_model(formula, data, **options, **where)

    assert not isinstance(found.trained.rows.table, MemoryTable)
    assert bool(found.aliased) == case.startswith("aliased")
    assert bool(found.infinite) == case.startswith("separated")
    assert_same_fit(found, fit_model(formula, patients, **options))


@pytest.mark.parametrize("model", ["binary", "multinomial", "linear"])
def test_tall_data_sorted_by_class_takes_the_sampled_path(model, place, assert_same_fit):
    rng, n = np.random.default_rng(1), 120_000
    data = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=list("abc"))
    score = data.a - data.b + rng.logistic(size=n)
    cuts = {"binary": [6], "multinomial": [0, 5]}.get(model)
    data = data.assign(y=np.digitize(score, cuts) if cuts else score.round(3))
    data = data.sort_values("y", ignore_index=True)
    fit_model = om.logistic if cuts else om.linear
    kept, where = place.keep(data)
    where |= {"memory": "12MB"} if "memory" in where else {}

    found = fit_model("y ~ .", kept, **where)

    assert not isinstance(found.trained.rows.table, MemoryTable)
    assert_same_fit(found, fit_model("y ~ .", data))


@pytest.mark.parametrize(
    ("fit_model", "response", "method"),
    [(om.logistic, "ill", "exact"), (om.logistic, "grade", "both"), (om.linear, "score", "exact")],
)
def test_selection_ranks_the_same_models(fit_model, response, method, place, patients):
    formula = f"{response} ~ age + dose + ward + smoker"
    data, where = place.keep(patients)

    found = om.select(fit_model(formula, data, **where), "bic", method=method, top=3)

    expected = om.select(fit_model(formula, patients), "bic", method=method, top=3)
    assert found.proven == expected.proven
    assert list(found.table.terms) == list(expected.table.terms)
    np.testing.assert_allclose(found.table.criterion, expected.table.criterion, rtol=1e-8)
    np.testing.assert_allclose(found.best.se, expected.best.se, rtol=1e-8)


SUMS = {
    "term_tests": lambda fit: fit.term_tests(),
    "marginal_effects": lambda fit: fit.marginal_effects(),
    "vif": lambda fit: fit.vif(),
    "importance": lambda fit: fit.importance(),
}


def test_inference_that_is_a_sum_over_rows_agrees(place, patients):
    data, where = place.keep(patients)
    found = om.logistic("ill ~ age + ward", data, **where)
    expected = om.logistic("ill ~ age + ward", patients)

    assert str(found) == str(expected)
    for name, table_of in SUMS.items():
        pd.testing.assert_frame_equal(table_of(found), table_of(expected), rtol=1e-7, obj=name)


def test_a_result_for_each_row_agrees_or_is_refused(place, patients):
    data, where = place.keep(patients)
    found = om.logistic("ill ~ age + ward", data, **where)
    expected = om.logistic("ill ~ age + ward", patients)

    for method in ("predict_proba", "influence"):
        if place.is_partitioned:
            with pytest.raises(om.OddsmithError, match="needs all rows in memory"):
                getattr(found, method)()
        else:
            pd.testing.assert_frame_equal(getattr(found, method)(), getattr(expected, method)())


def test_values_beside_the_data_are_matched_by_position(place, patients, assert_same_fit):
    data, where = place.keep(patients)
    beside = {"weights": patients["count"].to_numpy(), "offset": patients.exposure.to_numpy()}

    found = om.logistic("ill ~ age + dose", data, **beside, **where)

    assert_same_fit(found, om.logistic("ill ~ age + dose", patients, **beside))
    with pytest.raises(om.OddsmithError, match="weights has 9 values, but the data has 1,500"):
        om.logistic("ill ~ age", data, weights=np.ones(9), **where)


def test_an_error_names_the_row_in_the_whole_data(place, patients):
    bad = patients.assign(age=patients.age.where(patients.index != 1_234, -1.0))
    data, where = place.keep(bad)

    with pytest.raises(om.OddsmithError, match=r"data row 1,235|index 1234"):
        om.logistic("ill ~ log(age) + dose", data, **where)
