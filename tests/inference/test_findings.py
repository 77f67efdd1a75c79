import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import oddsmith as om
from oddsmith.inference.findings import findings, notable_variables
from oddsmith.inference.predictors import inputs_of
from oddsmith.report.html.findings_section import finding_blocks


def found(fit):
    model = fit.trained.described
    every = findings(model, inputs_of(model), notable_variables(model), fit.analysis().combined, {})
    return {finding.name: finding for finding in every}


def sentences(fit):
    statements = finding_blocks(fit.model, list(found(fit).values()), 0, 0.95)[1]
    return {item.subject: list(item.sentences) for item in statements.items}


@pytest.mark.parametrize(
    "terms",
    [
        "age + sex + cholesterol",
        "age * sex * rest_bp + chest_pain",
        "poly(age, 3) * sex + log(rest_bp) + scale(cholesterol)",
        "age + I(age^2) + age:log(rest_bp) + offset(log(rest_bp))",
        "I(age > 55):sex + I(rest_bp / age) + C(vessels)",
        "0 + sex + sex:age",
    ],
)
def test_each_finding_is_true_of_any_row(terms, heart):
    heart = heart.dropna()
    fit = om.logistic(f"disease ~ {terms}", heart)
    for name, finding in found(fit).items():
        assert finding.comparisons
        for comparison in finding.comparisons:
            rows = heart.head(5).assign(**comparison.context)
            start, end = comparison.start, comparison.end
            if finding.kind == "step":
                start, end = rows[name], rows[name] + end
            elif finding.kind == "doubling":
                start, end = rows[name], rows[name] * 2
            before, after = (
                logit(fit.predict_proba(rows.assign(**{name: at}))["yes"]) for at in (start, end)
            )
            assert_allclose(after - before, comparison.estimate[0], atol=1e-9)


def test_an_interval_within_an_interaction_is_that_of_a_releveled_fit(heart):
    males = found(om.logistic("disease ~ age * sex", heart))["age"].comparisons[1]
    table = om.logistic("disease ~ age * C(sex, ref='male')", heart).table().set_index("term")

    assert males.context == {"sex": "male"}
    assert_allclose([males.low[0], males.high[0]], table.loc["age", ["low", "high"]].astype(float))


def test_each_class_gets_its_own_figure(heart):
    fit = om.logistic("chest_pain ~ age + sex", heart, baseline="typical")

    assert_allclose(found(fit)["age"].comparisons[0].estimate, fit.coef.loc["age"])
    for name, estimate in fit.coef.loc["sex[T.male]"].items():
        assert f"of {name} by {np.exp(estimate):.3f}" in sentences(fit)["sex"][0]


def test_sentences(small, heart):
    assert sentences(om.logistic("y ~ x", small)) == {
        "x": [
            "Each extra unit of x multiplies the odds by 1.81 "
            "(95% interval 0.776 to 4.23, so the direction is unclear)."
        ]
    }
    fit = om.linear("age ~ I(cholesterol > 240) + I(rest_bp / max_heart_rate)", heart)
    (condition,), (ratio,) = (
        sentences(fit)[n] for n in ("cholesterol > 240", "rest_bp / max_heart_rate")
    )
    assert condition.startswith(f"Having cholesterol > 240 changes age by +{fit.coef.iloc[1]:.2f}")
    assert ratio.startswith("Each extra unit of rest_bp / max_heart_rate changes age by +")


def test_an_outlier_does_not_set_the_step(small):
    fit = om.logistic("y ~ x", pd.concat([small, small.tail(1).assign(x=1e6)]))
    assert sentences(fit)["x"][0].startswith("Each extra 10 units of x multiplies the odds by 380 ")


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
def test_no_figure_is_given_where_the_data_has_none(small):
    assert "separated" in sentences(om.logistic("y ~ z", small))["z"][0]
    twins = sentences(om.logistic("y ~ x + x2", small.assign(x2=2 * small["x"])))
    assert all("cannot be told apart" in said for (said,) in twins.values())
    both = sentences(om.logistic("y ~ z + x + x2", small.assign(x2=2 * small["x"])))
    assert "told apart" not in both["z"][0] and "separated" not in both["x"][0]

    cells = pd.DataFrame({"a": [*"ppqqqq"], "b": [*"uuuuvv"], "y": [1, 2, 4, 3, 9, 7]})
    in_empty_cell, in_full_cell = found(om.linear("y ~ a * b", cells))["b"].comparisons
    assert np.isnan(in_empty_cell.estimate[0])
    assert_allclose(in_full_cell.estimate, 4.5)
